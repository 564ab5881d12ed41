"""The eight views of an event: turned about the pointing in quarters, and mirrored or not.

A view is a number. Its lowest bit says whether it is mirrored, the others count the quarters.
"""

import numpy as np

from ..data.layout import Layout

_QUARTER, _MIRROR = np.array([[0, -1], [1, 0]]), np.diag([1, -1])
#: (8, 2, 2) what each view does to a point of the camera, or of the plane across the pointing
MATRICES = np.array(
    [
        np.linalg.matrix_power(_QUARTER, view // 2) @ np.linalg.matrix_power(_MIRROR, view % 2)
        for view in range(8)
    ],
    np.float32,
)
#: A telescope may miss another's place by this share of the least distance in the array. A square
#: then counts as one up to a zenith angle of 35 degrees.
_TOLERANCE = 0.15


def random_views(n_events: int, rng: np.random.Generator) -> np.ndarray:
    return rng.integers(len(MATRICES), size=n_events)


def is_mirrored(views: np.ndarray) -> np.ndarray:
    return views % 2 == 1


def symmetries(
    layout: Layout, sky_axes: np.ndarray, views: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Which telescope takes each one's place in a view.

    Parameters
    ----------
    layout : Layout
    sky_axes, views : numpy.ndarray
        Of each event.

    Returns
    -------
    views : numpy.ndarray
        0 where the view does not bring each telescope onto one of its type.
    target : numpy.ndarray
        (n_events, n_telescopes) the index of the telescope that each one becomes.
    """
    own, ground = np.arange(len(layout)), layout.arrays.position
    if not views.any():
        return views, np.tile(own, (len(views), 1))
    places = (ground - ground.mean(axis=0)) @ sky_axes[:, :2].mT
    distance = _distances(places @ MATRICES[views].mT, places)
    distance[:, layout.type_index[:, None] != layout.type_index] = np.inf
    least = _distances(places, places).min(axis=(1, 2), initial=np.inf, where=own[:, None] != own)
    fits = distance.min(axis=2).max(axis=1) < _TOLERANCE * least
    return views * fits, np.where(fits[:, None], distance.argmin(axis=2), own)


def _distances(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, :, None] - others[:, None], axis=-1)
