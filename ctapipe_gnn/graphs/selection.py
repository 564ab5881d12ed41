"""Which events have enough good images."""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events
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
    least, farthest = events.layout.cuts["min_size_pe"], events.layout.cuts["max_local_distance_m"]
    return _select(
        events.records, events.image_ptr, events.telescope, cleaned, least, farthest, min_images
    )


@kernel
def _select(
    records: np.ndarray,
    image_ptr: np.ndarray,
    telescope: np.ndarray,
    cleaned: Cleaned,
    min_size: np.ndarray,
    max_distance: np.ndarray,
    min_images: int,
) -> Selection:
    n = len(records)
    out = Selection(np.zeros(n, np.bool_), np.zeros(n), np.full(n, np.nan), np.zeros(n))
    nearest = np.empty(len(telescope))
    for event in range(n):
        n_bright = n_central = 0
        for image in range(image_ptr[event], image_ptr[event + 1]):
            size, distance = cleaned.size[image], cleaned.local_distance[image]
            if size > 0 and size >= min_size[telescope[image]] - _SIZE_TOLERANCE_PE:
                out.size[event] += size
                out.noise[event] += cleaned.noise[image]
                n_central += distance <= max_distance[telescope[image]]
                place = n_bright
                while place > 0 and nearest[place - 1] > distance:
                    nearest[place], place = nearest[place - 1], place - 1
                nearest[place] = distance
                n_bright += 1
        out.passed[event] = n_central >= min_images and records[event].is_shower
        out.noise[event] = out.noise[event] / n_bright if n_bright else np.nan
        if n_bright >= min_images:
            out.local_distance[event] = nearest[min_images - 1]
    return out
