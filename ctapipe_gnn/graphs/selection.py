"""Which events have enough good images."""

from typing import NamedTuple

import numpy as np

from ..events import Events, pointers
from .cleaning import Cleaned

# A sum of rounded charges that should equal the cut must not fail it by its last bit.
_SIZE_TOLERANCE_PE = 1e-3


class Selection(NamedTuple):
    """One entry for each event."""

    passed: np.ndarray
    #: summed over the images that pass the size cut, in p.e.
    size: np.ndarray
    #: the tightest local-distance cut that would leave enough images, in m
    local_distance: np.ndarray
    #: mean over the images that pass the size cut, in p.e.
    noise: np.ndarray


def select(events: Events, cleaned: Cleaned, min_images: int) -> Selection:
    """Apply each telescope's size and local-distance cuts, and count the images left."""
    cuts, n_events = events.layout.cuts, len(events)
    least = cuts["min_size_pe"][events.telescope] - _SIZE_TOLERANCE_PE
    bright = np.flatnonzero((cleaned.size >= least) & (cleaned.size > 0))
    event, distance = events.event_of_image[bright], cleaned.local_distance[bright]
    central = distance <= cuts["max_local_distance_m"][events.telescope[bright]]

    n_bright = np.bincount(event, minlength=n_events)
    enough = n_bright >= min_images
    local_distance = np.full(n_events, np.nan)
    by_distance = distance[np.lexsort((distance, event))]
    local_distance[enough] = by_distance[pointers(n_bright)[:-1][enough] + min_images - 1]
    noise = np.bincount(event, cleaned.noise[bright], n_events)
    return Selection(
        passed=(np.bincount(event[central], minlength=n_events) >= min_images)
        & events.records["is_shower"],
        size=np.bincount(event, cleaned.size[bright], n_events).astype(float),
        local_distance=local_distance,
        noise=noise / np.where(n_bright > 0, n_bright, np.nan),
    )
