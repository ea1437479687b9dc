sparse: auto
coder: constriction
threads: null
name: custom
output_dir: codecs
input: codecs/clouds
generated: 2
columns: null
convention: mpeg_voxel
peak: null
curves:
  ours:
    bpp:
    - 0.6
    - 1.2
  exact:
    step: 1
  pcgc:
    model: pcgc-r4
  draco:
    anchor: draco
    scale:
    - 0.25
    - 0.5
    - 0.75
only: []
models: []
model_settings: {}
anchors:
- draco
metrics:
- d1
- d2
lost_radius: null
pictures: 0
save_decoded: false
device: cpu
wandb:
  mode: disabled
  project: pcc
  entity: null
  name: null
