"""Bins of the report."""

from collections.abc import Iterator

import numpy as np
from astropy.table import Table
from numpy.typing import ArrayLike

#: The widths of the bins of these columns, in degrees, and where the first one starts.
_ANGLES = dict(zenith=(5.0, -2.5), offset=(1.0, 0.0))


def angle_bins(events: Table) -> Iterator[tuple[str, float, float]]:
    """The column and the edges of each bin of zenith angle and offset, if there are several."""
    for column, (width, start) in _ANGLES.items():
        values = np.asarray(events.columns.get(column, ()), float)
        lows = np.unique((values[np.isfinite(values)] - start) // width) * width + start
        for low in lows.tolist() if len(lows) > 1 else ():
            yield column, max(low, 0), low + width


def log_bins(values: ArrayLike, per_decade: int) -> np.ndarray:
    """Logarithmic edges that hold all positive values and include the powers of ten."""
    values = np.asarray(values)
    steps = np.log10(values[(values > 0) & np.isfinite(values)]) * per_decade
    if len(steps) == 0:
        return steps
    return 10 ** (np.arange(np.floor(steps.min()), np.floor(steps.max()) + 2) / per_decade)
