_target_: pcc.training.optimizers.soap.Soap
_partial_: true
lr: 2e-3  # the peak learning rate
betas: [0.9, 0.98]  # decay rates of the first moment, and of the second moment and covariances
refresh_every: 20  # steps between updates of the eigenbases
