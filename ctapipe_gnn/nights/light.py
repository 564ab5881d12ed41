"""The light of telescopes of one design against each other, from the showers that they share."""

import numpy as np
from scipy import sparse

from ..core.ragged import owners, pointers
from ..data.events import Events
from ..data.sky import mean_axes, pointing_axes
from ..graphs.cleaning import Cleaned
from ..graphs.shapes import measure_shapes
from ..graphs.stereo import relate_images
from .state import Estimate

#: In units of 100 m. The light's fall with the distance from the core is fitted at these knots.
_IMPACTS = np.array([0.0, 0.5, 0.8, 1.1, 1.4, 1.7, 2.0])
#: A shower's images count if their geometric mean is this far above the size cut, so that a dim
#: telescope loses few of them.
_BRIGHT = 2.5
_MAX_LEAKAGE = 0.1
_MIN_IMAGES = 50
#: Images further than this many deviations from the fit are left out of its second round.
_OUTLIER = 2.5
#: That, and the reuses of a simulated shower, make errors larger than the fit says.
_ERROR_FACTOR = 1.6


def core_distances(events: Events, cleaned: Cleaned) -> np.ndarray:
    """Of each image, by the stereo fit; NaN without one, or if the camera's edge cuts the image."""
    event, found = events.event_of_image, np.full(len(events.telescope), np.nan)
    is_fit = (cleaned.size > 0) & np.isfinite(events.pointing).all(axis=1)
    counts = np.bincount(event[is_fit], minlength=len(events))
    if len(images := np.flatnonzero(is_fit & (counts[event] > 1))):
        layout, ptr = events.layout.arrays, pointers(counts[counts > 1])
        shapes = measure_shapes(layout, events.images, cleaned, images, False)
        axes = pointing_axes(*events.pointing[images].T)
        silent = np.zeros((len(ptr) - 1, 0), bool)
        relate_images(layout, shapes, ptr, axes, mean_axes(axes, ptr), silent)
        found[images] = np.where(shapes["leakage"] < _MAX_LEAKAGE, abs(shapes["impact"]), np.nan)
    return found


def relative_light(
    event: np.ndarray, telescope: np.ndarray, light: np.ndarray, impact: np.ndarray
) -> dict[int, Estimate]:
    """By telescope, from images of one design in the order of their events.

    ``light`` is in units of the size cut. The fit is: log light = the shower's + the telescope's +
    a function of the distance from the core.
    """
    kept = (impact < _IMPACTS[-1]) & (light > 0)
    event, telescope, light, impact = (x[kept] for x in (event, telescope, light, impact))
    tels, column = np.unique(telescope, return_inverse=True)
    if len(tels) < 2:
        return {}
    hats = [np.interp(impact, _IMPACTS, knot) for knot in np.eye(len(_IMPACTS))]
    terms, target = np.column_stack([np.eye(len(tels))[column], *hats]), np.log(light)
    kept = _group_means(event, target) > np.log(_BRIGHT)
    for _ in range(2):
        kept &= np.bincount(event, kept)[event] > 1
        counts = np.bincount(column[kept], minlength=len(tels))
        if np.count_nonzero(is_known := counts >= _MIN_IMAGES) < 2:
            return {}
        x, y = (v[kept] - _group_means(event[kept], v[kept]) for v in (terms, target))
        inverse = np.linalg.pinv(x.T @ x, 1e-9, hermitian=True)
        residual = y - x @ (fitted := inverse @ (x.T @ y))
        variance = residual @ residual / (len(y) - len(np.unique(event[kept])))
        kept[kept] = np.abs(residual) < _OUTLIER * residual.std()
    errors = _ERROR_FACTOR * np.sqrt(variance * np.diag(inverse)[: len(tels)])[is_known]
    lights = np.exp(fitted[: len(tels)][is_known])
    return dict(zip(tels[is_known].tolist(), map(Estimate, lights / lights.mean(), errors)))


def _group_means(event: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each row, the mean of its event's."""
    ptr = pointers(counts := np.unique(event, return_counts=True)[1])
    group = owners(ptr)
    return (sparse.csr_array((1 / counts[group], np.arange(len(event)), ptr)) @ values)[group]
