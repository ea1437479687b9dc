defaults: [base/crops, base/scans, _self_]

_target_: pcc.data.scans.SyntheticSweepDataModule
sweeps: 64  # simulated training sweeps
azimuths: 1800  # firings per laser and revolution
crops: 128
