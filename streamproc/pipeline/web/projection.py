"""The plane on which the live view draws points of more than two dimensions."""

import numpy as np

from streamproc.kernels.arrays import Floats


def principal_plane(points: Floats, previous: Floats | None) -> Floats:
    """The two orthonormal axes, as columns, along which the points vary most.

    They are turned within their plane to lie closest to `previous`, so that the picture does not flip or spin.
    """
    # Rows of zeros change no axis, and make sure that there are two.
    centred = np.vstack([points - points.mean(axis=0), np.zeros((2, points.shape[1]))])
    axes = np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    if previous is not None:
        left, _, right = np.linalg.svd(axes.T @ previous)
        axes = axes @ left @ right
    return np.ascontiguousarray(axes)
