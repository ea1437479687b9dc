defaults: [base/crops, base/surfaces, _self_]

_target_: pcc.data.modules.SyntheticShapeDataModule
shapes: 256  # procedural training meshes
crops: 2048
