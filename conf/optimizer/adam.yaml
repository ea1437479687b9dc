_target_: torch.optim.Adam
_partial_: true
lr: 8e-4  # the peak learning rate
