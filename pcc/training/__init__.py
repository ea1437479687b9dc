"""Training: the LightningModule, its optimizers and callbacks, and a run from a config."""
