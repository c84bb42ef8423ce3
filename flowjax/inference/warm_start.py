"""Starting one pair's refinement from the previous pair's flow."""

import numpy as np
from jaxtyping import Array, Float


def warm_start_flow(
    coarse_flow: Float[np.ndarray | Array, "*batch rows columns 2"],
) -> Float[np.ndarray, "*batch rows columns 2"]:
    """The `initial_flow` for frames (t, t + 1), from the `coarse_flow` of frames (t - 1, t).

    Each vector moves to where it points, and each grid point takes the nearest one that stayed
    inside the frame. This runs on the host.
    """
    from scipy.spatial import KDTree  # Slow to import, and a lone pair never needs it.

    flow = np.asarray(coarse_flow, np.float32)
    if flow.ndim > 3:
        return np.stack([warm_start_flow(one) for one in flow])
    rows, columns, _ = flow.shape
    grid = np.dstack(np.meshgrid(np.arange(columns), np.arange(rows)))
    landed = grid + flow
    inside = ((landed > 0) & (landed < (columns, rows))).all(axis=-1)
    if not inside.any():
        return np.zeros_like(flow)
    return flow[inside][KDTree(landed[inside]).query(grid)[1]]
