sparse: auto
coder: constriction
threads: 1
output_dir: run
init: null
seed: 0
checkpoint_every_steps: 100
weightless: false
coding_class: null
loss: bpp + 0.0032 * focal occupancy loss
export:
  dtype: float32
module:
  _target_: pcc.training.module.CodecModule
  weight: 0.0032
  seed: 0
  warmup_steps: 30
  decay_share: 0
  rate_warmup_steps: 200
trainer:
  max_steps: 2
  accelerator: cpu
  devices: 1
  num_nodes: 1
  precision: auto
  gradient_clip_val: 1.0
  log_every_n_steps: 10
  enable_progress_bar: false
callbacks:
  evaluation:
    _target_: pcc.training.callbacks.Evaluation
    every_steps: 1000
    clouds: 1
    at_start: false
    peak: null
    metrics:
    - d1
    - d2
  profile:
    _target_: pcc.training.callbacks.Profile
  collapse:
    _target_: pcc.training.monitors.CollapseWatch
    patience: 50
data:
  crops: 4
  crop_size: 16
  min_points: 50
  batch_size: 1
  augment: true
  workers: 0
  seed: 0
  areas:
  - 50000
  - 1000000
  val_area: 300
  rays:
  - 2
  - 3
  - 4
  resampled: 0
  _target_: pcc.data.modules.Shapes
  shapes: 2
optimizer:
  _target_: pcc.training.soap.Soap
  _partial_: true
  lr: 0.0006
  betas:
  - 0.9
  - 0.98
  refresh_every: 20
rate:
  name: r4
  weight: 0.0032
logger:
  csv:
    _target_: lightning.pytorch.loggers.CSVLogger
    save_dir: run
    name: csv
  tensorboard:
    _target_: lightning.pytorch.loggers.TensorBoardLogger
    save_dir: run
    name: tensorboard
    version: ''
    default_hp_metric: false
codec:
  _target_: pcc.codecs.geo_cnn.GeoCnn
  transforms: v2
  channels: 4
  hyperprior: false
  seamless: false
  alpha: 0.75
  gamma: 2
  threshold: search
  quantiser: noise
rates:
  r1: 0.00032
  r2: 0.00064
  r3: 0.0016
  r4: 0.0032
  r5: 0.0096
