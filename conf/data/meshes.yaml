defaults: [base/crops, base/surfaces, base/directory, _self_]

_target_: pcc.data.modules.MeshDataModule
