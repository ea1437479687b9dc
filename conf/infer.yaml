defaults:
  - runtime
  - _self_
  - override hydra/job_logging: none

model: null  # a pretrained name or a model file; null selects a causal octree model for each cloud
effort: null  # fast or best, if model is null
bpp: null  # lossy geometry at this rate
max_error: null  # keep every point within this distance, in the cloud's units
input: ???  # a cloud, or a directory of clouds
output_dir: outputs/infer-${now:%Y%m%d-%H%M%S}  # other results in it are replaced only with --force
step: null  # null keeps the coordinates; off the integer grid a lossy model fits 10 bits, and sibling_octree fails
color_qp: null  # the quantization parameter of lossy color
geometry_only: null  # null keeps attributes with the default codec or a color_qp, and else only learned ones
columns: null  # the column names of files that have none, such as [x,y,z,intensity]
peak: null  # null derives it from the cloud's extent: see docs/metrics.md
metrics: [d1, d2, hausdorff]  # any of docs/metrics.md; d1 and d2 are always computed
options: {}  # the codec's encoder settings, such as +options.rho=1.2
decode_options: {}  # such as +decode_options.refine=true
save_decoded: false
save_pictures: false
device: cpu
