import numpy as np

from pcc.testing import sphere

BALL = sphere(40).astype(np.float32)
BALL_COLORS = (128 + 100 * np.sin(BALL * (0.2, 0.3, 0.25))).astype(np.uint8)
HOLE_MASK = np.linalg.norm(BALL[:, None] - [(40, 40, 80), (60, 60, 68)], axis=2).min(axis=1) < 8
