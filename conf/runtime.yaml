# The settings that train.yaml, infer.yaml and bench.yaml share.
sparse: auto  # the sparse convolution back end: auto, reference, fused, triton, ocnn or minkowski
coder: constriction  # the entropy coder back end: constriction or torchac
threads: null  # CPU threads; null uses every core

hydra:
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
    subdir: ${hydra.job.num}
  output_subdir: null
  job:
    chdir: false
  callbacks:
    local_ray: {_target_: pcc.cli.local_ray.LocalRay}
    sweep_config: {_target_: pcc.cli.sweep_config.SweepConfigBackup}
  job_logging:
    version: 1
    handlers:
      console: {class: logging.StreamHandler, stream: "ext://sys.stdout"}
    loggers:
      pcc: {level: INFO, handlers: [console], propagate: false}
    root: {level: WARNING}
    disable_existing_loggers: false
