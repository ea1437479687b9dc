# Later entries take precedence: a codec may override data settings, and an experiment may override any.
defaults:
  - runtime
  - _self_
  - data: shapes
  - optimizer: soap
  - rate: r4
  - logger: local
  - codec: pcgc
  - experiment: null
  - override hydra/job_logging: none

output_dir: outputs/train-${now:%Y%m%d-%H%M%S}  # repeat it to resume
init: null  # the name of a pretrained model, or a model file, to initialize the weights from
seed: 0  # determines the initial weights, the batches and the training noise
checkpoint_every_steps: 100  # the interval at which last.ckpt is written
weightless: false  # a codec's YAML file sets it if the codec has nothing to train
coding_class: null  # a class that codes without torch, where it differs from codec._target_
loss: bpp + ${rate.weight} * distortion  # a description for training.json

export:
  dtype: float32  # float32, float16 (half the size) or int8 (about a quarter)

module:
  _target_: pcc.training.module.CodecModule
  weight: ${rate.weight}
  seed: ${seed}
  warmup_steps: 30  # over which the learning rate rises linearly
  decay_share: 0.6  # the final fraction of the run, over which the learning rate decays to zero
  rate_warmup_steps: 200  # over which the rate term is phased in; 0 with init=

# Arguments of lightning.Trainer. Add others with +trainer.NAME=VALUE.
trainer:
  max_steps: null  # null is 10,000, or unlimited with max_time
  max_time: null  # seconds or HH:MM:SS, over all resumptions; the learning rate decays to the nearer limit
  accelerator: auto  # auto is CUDA if available, else the CPU
  devices: 1  # per node; more than one trains with DDP, and each takes data.batch_size
  num_nodes: 1
  precision: auto  # auto is mixed precision on a GPU and float32 on a CPU
  gradient_clip_val: 1.0  # the maximum gradient norm
  log_every_n_steps: 10
  enable_progress_bar: true

# Set a callback to null to disable it.
callbacks:
  evaluation:
    _target_: pcc.training.callbacks.evaluation.EvaluationCallback
    every_steps: 1000  # the final step is always evaluated
    clouds: 4  # the maximum number of validation clouds
    at_start: false  # also evaluate before the first step
    peak: null  # the PSNR peak; null derives it from each cloud
    metrics: [d1, d2]  # any of docs/metrics.md; D1 and D2 are always included
  profile:
    _target_: pcc.training.callbacks.profiler.ProfilerCallback
  collapse:
    _target_: pcc.training.callbacks.collapse.LatentCollapseMonitor
    patience: 50  # steps without an active latent channel before a warning
