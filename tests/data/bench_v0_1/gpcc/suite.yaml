sparse: auto
coder: constriction
threads: null
name: custom
output_dir: gpcc
input: gpcc/clouds
generated: 2
columns: null
convention: mpeg_voxel
peak: null
curves:
  gpcc:
    anchor: gpcc
    preset: lidar
    scale:
    - 0.25
    - 0.5
only: []
models: []
model_settings: {}
anchors: []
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
