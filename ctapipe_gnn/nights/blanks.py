"""Counting the pixels whose charge or time is no measurement."""

import numpy as np

from ..core.compiled import kernel
from ..core.ragged import pointers
from ..data.events import Images
from ..data.layout import Layout
from ..graphs.builder import GraphBuilder, Inspected
from ..graphs.cleaning import BEYOND, Cleaned

#: Of the pixels that a model looks at, and of the faint ones among them that stand out.
BLANKS = np.dtype([("pixels", "i4"), ("blank", "i4"), ("faint", "i4"), ("untimed", "i4")])
_STANDS_OUT = 1.6


class BlankCounter:
    """Takes the images of a file in their order.

    A pixel that data volume reduction dropped, or that is dead, is 0, or the negative of the
    pedestal that ctapipe then subtracts. Either way it repeats its value of the image before.
    """

    def __init__(self, layout: Layout, builder: GraphBuilder):
        self._first_pixel = pointers(layout.n_pixels)
        self._before = np.zeros(self._first_pixel[-1], np.float32)
        cleaning = builder.cleaning
        last = BEYOND if cleaning.whole_camera else cleaning.rings
        # Of a model's few rings, a reduction takes the outermost first.
        self._rings = 1 if cleaning.whole_camera or cleaning.reduction_threshold_pe else last, last

    def __call__(self, inspected: Inspected, images: np.ndarray) -> np.ndarray:
        """`BLANKS` of these images, which survive cleaning."""
        events, cleaned, _ = inspected
        return _count(events.images, cleaned, images, self._before, self._first_pixel, *self._rings)


@kernel
def _count(
    images: Images,
    cleaned: Cleaned,
    chosen: np.ndarray,
    all_before: np.ndarray,
    first_pixel: np.ndarray,
    first_ring: int,
    last_ring: int,
) -> np.ndarray:
    counts = np.zeros(len(chosen), BLANKS)
    for row, image in enumerate(chosen):
        start, stop = images.ptr[image], images.ptr[image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        ring, before = cleaned.ring[start:stop], all_before[first_pixel[images.telescope[image]] :]
        least = np.float32(cleaned.pedestal[image] + _STANDS_OUT * cleaned.noise[image])
        n_pixels = n_zero = n_blank = n_changed = n_faint = n_untimed = 0
        for pixel in range(len(charge)):  # sums in place of branches, so that it vectorises
            is_seen = (ring[pixel] >= first_ring) & (ring[pixel] <= last_ring)
            n_pixels += is_seen
            n_zero += is_seen & (charge[pixel] == 0)
            n_blank += is_seen & (charge[pixel] == before[pixel])
            n_changed += charge[pixel] != before[pixel]
            is_faint = (ring[pixel] > 0) & (ring[pixel] <= last_ring) & (charge[pixel] > least)
            n_faint += is_faint
            # Writers mark a missing time as NaN, 0 or -1.
            n_untimed += is_faint & (
                np.isnan(time[pixel]) | (time[pixel] == 0) | (time[pixel] == -1)
            )
        for pixel in range(len(charge)):
            before[pixel] = charge[pixel]
        out = counts[row]
        out.pixels, out.blank = n_pixels, n_blank if n_changed else n_zero  # else a copied event
        out.faint, out.untimed = n_faint, n_untimed
        if not cleaned.has_times[image]:
            out.faint = out.untimed = max(n_faint, 1)
    return counts
