defaults:
  - runtime
  - _self_
  - suite: demo
  - override hydra/job_logging: none

name: ???  # of the suite, and of its data set if there is only one
output_dir: outputs/bench-${name}  # an earlier run in it is resumed; other results are replaced only with --force
input: ???  # a cloud, a directory or a list; or data sets, as {NAME: PATH}; null generates shapes
generated: 2  # the number of generated clouds, if input is null
columns: null  # the column names of files that have none, such as [x,y,z,intensity]
convention: native  # the quantization step and the PSNR peak: see docs/bench.md
peak: null  # overrides the peak of the convention
curves: {}  # by name; set one to null to exclude it
only: []  # the curves to run; empty runs all
models: []  # further curves: model files, pretrained names, or directories of training runs
model_settings: {}  # the settings of those curves
published: []  # published curves to draw, such as [pcgcv2,adlpcc]: see docs/bench.md
anchors: []  # the curves that BD-rates and lossless gains are computed against
metrics: [d1, d2]  # also hausdorff, lost, yuv, pcqm, pointssim, p2d and pcm_rr
lost_radius: null  # one radius for every codec; null derives it from each decoded cloud
pictures: 2  # the number of clouds per data set that get error images
save_decoded: false  # `pcc study` needs the decoded clouds
device: cpu
wandb:
  mode: disabled  # or online, or offline
  project: pcc
  entity: null
  name: null
