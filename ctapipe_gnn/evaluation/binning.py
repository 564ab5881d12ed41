"""Bins of the report."""

import numpy as np
from numpy.typing import ArrayLike


def log_bins(values: ArrayLike, per_decade: int) -> np.ndarray:
    """Logarithmic edges that hold all positive values and include the powers of ten."""
    values = np.asarray(values)
    steps = np.log10(values[(values > 0) & np.isfinite(values)]) * per_decade
    if len(steps) == 0:
        return steps
    return 10 ** (np.arange(np.floor(steps.min()), np.floor(steps.max()) + 2) / per_decade)
