defaults: [base/crops, base/scans, base/directory, _self_]

_target_: pcc.data.scans.ScanNetDataModule
ending: _vh_clean_2.ply  # the suffix of the scan files
steps: [0.015, 0.06]
step: 0.02
