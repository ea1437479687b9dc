defaults: [base/crops, base/directory, _self_]

_target_: pcc.data.modules.PointCloudDataModule
step: null  # null is 1 for integer coordinates, and otherwise a 10-bit grid that ignores outliers
