# submitit's launcher, with one task for each of the trainer's devices. Needs --multirun.
defaults:
  - submitit_slurm
  - _self_

name: pcc
nodes: ${oc.select:trainer.num_nodes,1}
tasks_per_node: ${oc.select:trainer.devices,1}
gpus_per_node: ${oc.select:trainer.devices,1}  # null requests no GPU
cpus_per_task: 4
timeout_min: 240
max_num_timeout: 20  # the maximum number of requeues; each resumes from its checkpoint or cached results
