defaults: [base/crops, base/scans, _self_]

_target_: pcc.data.scans.KittiDataModule
root: ???  # the directory that holds sequences/NN/velodyne
val_sequences: [8]  # held out from 00 to 10; 11 to 21 are the test set and are never read
