_target_: pcc.training.range_image.SensorSweepDataModule
simulated_sweeps: 64  # each from a random sensor in a random street
max_firings: 4096  # per revolution of a simulated sensor
root: null  # a directory of sweeps to train on as well; files that no sensor model fits are skipped
val_root: null  # null takes `val` directories below the root, or else val_fraction of the files
val_fraction: 0.05
crops: 64  # at most this many training files are fitted and held in memory, evenly spaced by name
min_points: 1000  # files with fewer fitted points are skipped
file_fraction: 0.5  # of the sweeps in a batch, where there are both files and simulated sweeps
batch_size: 16  # sweeps that fill one pool of examples
augment: true  # half of the sweeps are traversed backwards
coarse_fraction: 0.6  # of the sweeps get a coarser range step, as with max_error
coarse_steps: [0.006, 0.16]  # in metres
workers: 0
seed: ${seed}
