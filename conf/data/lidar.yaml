defaults: [base/crops, base/scans, base/directory, _self_]

_target_: pcc.data.scans.ScanDataModule
