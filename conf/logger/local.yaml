csv:
  _target_: lightning.pytorch.loggers.CSVLogger
  save_dir: ${output_dir}
  name: csv  # each resumption adds a version_N directory
tensorboard:
  _target_: lightning.pytorch.loggers.TensorBoardLogger
  save_dir: ${output_dir}
  name: tensorboard
  version: ""
  default_hp_metric: false
