"""Which events have enough good images."""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events
from .cleaning import Cleaned

# A sum of rounded charges that should equal the cut must not fail it by its last bit.
_SIZE_TOLERANCE_PE = 1e-3


#: The cuts in their order, as what the events lack that fail them.
CUTS = (
    "are calibration events",
    "have too few triggered telescopes",
    "have too few images that survive the cleaning",
    "have too few images above the size cut",
    "have too few images within the local-distance cut",
)


class Selection(NamedTuple):
    """One entry for each event."""

    passed: np.ndarray
    #: summed over the images that pass the size cut, in p.e.
    size: np.ndarray
    #: the tightest local-distance cut that would leave enough images, in m
    local_distance: np.ndarray
    #: mean over the images that pass the size cut, in p.e.
    noise: np.ndarray
    #: the first of `CUTS` that the event fails, or their number
    failed_cut: np.ndarray


def select(events: Events, cleaned: Cleaned, min_images: int) -> Selection:
    """Apply each telescope's size and local-distance cuts, and count the images left.

    Parameters
    ----------
    events : Events
    cleaned : Cleaned
    min_images : int
        The images that an event needs after the cuts.

    Returns
    -------
    Selection
    """
    least, farthest = events.layout.cuts["min_size_pe"], events.layout.cuts["max_local_distance_m"]
    return _select(
        events.records, events.image_ptr, events.telescope, cleaned, least, farthest, min_images
    )


def count_cuts(failed_cut: np.ndarray) -> np.ndarray:
    """How many events each of `CUTS` removed, and last how many passed."""
    return np.bincount(failed_cut, minlength=len(CUTS) + 1)


def describe_cuts(counts: np.ndarray) -> str:
    """The result of `count_cuts` in words."""
    removed = [f"{count:,} {cut}" for cut, count in zip(CUTS, counts) if count]
    return f"of {sum(counts):,} events, " + ", ".join([*removed, f"{counts[-1]:,} are selected"])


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
    out = Selection(
        np.zeros(n, np.bool_), np.zeros(n), np.full(n, np.nan), np.zeros(n), np.zeros(n, np.int64)
    )
    nearest = np.empty(len(telescope))
    for event in range(n):
        n_cleaned = n_bright = n_central = 0
        for image in range(image_ptr[event], image_ptr[event + 1]):
            size, distance = cleaned.size[image], cleaned.local_distance[image]
            n_cleaned += size > 0
            if size > 0 and size >= min_size[telescope[image]] - _SIZE_TOLERANCE_PE:
                out.size[event] += size
                out.noise[event] += cleaned.noise[image]
                n_central += distance <= max_distance[telescope[image]]
                place = n_bright
                while place > 0 and nearest[place - 1] > distance:
                    nearest[place], place = nearest[place - 1], place - 1
                nearest[place] = distance
                n_bright += 1
        if records[event].is_shower:
            out.failed_cut[event] = 1
            for n_left in (image_ptr[event + 1] - image_ptr[event], n_cleaned, n_bright, n_central):
                out.failed_cut[event] += n_left >= min_images
        out.passed[event] = out.failed_cut[event] == len(CUTS)
        out.noise[event] = out.noise[event] / n_bright if n_bright else np.nan
        if n_bright >= min_images:
            out.local_distance[event] = nearest[min_images - 1]
    return out
