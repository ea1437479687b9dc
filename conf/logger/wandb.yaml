defaults:
  - local

wandb:
  _target_: pcc.training.loggers.create_wandb_logger
  save_dir: ${output_dir}
  project: pcc
  entity: null
  name: null
  offline: false  # true needs no account and opens no connection
