"""Tailcuts and extension rings, and what they tell about each image."""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events, Images
from ..data.layout import LayoutArrays

#: The ring of a pixel that the extension did not reach, and of one that a reduction drops.
BEYOND, DROPPED = 126, 127
_MAX_CHARGE_PE = 1e7
_MAX_TIME_NS = 1e9
#: The noise is measured from this ring on, where little of the shower's light is left.
_QUIET_RING = 2
#: Measured around the mask alone, the noise is about this much too high.
_STRAY_LIGHT = 1.15
#: A mask with more of the camera leaves no fair sample of the sky.
_CROWDED_SHARE = 0.5
#: With this share of zeros, more than rounding gives, an image has been through a reduction.
BLANK_SHARE = 1 / 3


class Cleaning(NamedTuple):
    """How much of an image is looked at."""

    rings: int
    #: if False, nothing beyond the rings affects the result
    whole_camera: bool = False
    #: see `GraphSettings`; 0 for no reduction
    reduction_threshold_pe: float = 0.0
    reduction_rings: int = 1
    #: measure the noise as models of format 1 did, in a way that the rounding of charges shifts
    format_1_noise: bool = False


class Cleaned(NamedTuple):
    """``ring`` has an entry for each pixel, the others one for each image."""

    #: 0 in the tailcuts mask, then 1, 2, ..., `BEYOND` and `DROPPED`
    ring: np.ndarray
    size: np.ndarray
    #: of the centre of gravity from the camera's centre, in m
    local_distance: np.ndarray
    #: mean and lower half-width of the charges away from the mask, in p.e.
    pedestal: np.ndarray
    noise: np.ndarray
    #: the same for judging the sky: over the whole camera if its pixels are there to be seen
    sky_noise: np.ndarray
    has_times: np.ndarray
    #: a charge of exactly 0 is no measurement
    skips_zeros: np.ndarray


def clean(events: Events, cleaning: Cleaning, raised: np.ndarray | None = None) -> Cleaned:
    """Clean all images.

    Parameters
    ----------
    events : Events
        Their unusable charges become 0 and their unusable times NaN, in place.
    cleaning : Cleaning
    raised : numpy.ndarray, optional
        A factor on the thresholds of each image, unless that leaves nothing of it. 0 skips it.

    Returns
    -------
    Cleaned
    """
    raised = np.ones(len(events.telescope), np.float32) if raised is None else raised
    return _clean(events.layout.arrays, events.images, cleaning, raised)


@kernel
def _clean(layout: LayoutArrays, images: Images, cleaning: Cleaning, raised: np.ndarray) -> Cleaned:
    n = len(images.telescope)
    out = Cleaned(
        ring=np.full(len(images.charge), BEYOND, np.int8),
        size=np.zeros(n),
        local_distance=np.zeros(n),
        pedestal=np.zeros(n),
        noise=np.zeros(n),
        sky_noise=np.zeros(n),
        has_times=np.zeros(n, np.bool_),
        skips_zeros=np.zeros(n, np.bool_),
    )
    queue = np.empty(len(layout.xy) + 1, np.int32)
    is_reducing = cleaning.reduction_threshold_pe > 0
    quiet_ring = 1 if is_reducing else min(cleaning.rings, _QUIET_RING)
    for image in range(n):
        if raised[image] == 0:
            continue
        tel, start, stop = images.telescope[image], images.ptr[image], images.ptr[image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        ring, first = out.ring[start:stop], layout.first_pixel[tel]
        n_zero = _mend(charge, time)
        is_blanked = n_zero > BLANK_SHARE * len(charge) and cleaning.whole_camera
        out.skips_zeros[image] = cleaning.format_1_noise or (is_blanked and not is_reducing)
        dropped = np.zeros(0, np.bool_)
        if is_reducing:
            dropped = _dropped(charge, layout.neighbour_of[first:], cleaning, queue)
            charge = np.where(dropped, np.float32(0), charge)
        neighbours, picture, boundary = (
            layout.neighbours[first:],
            layout.picture[tel],
            layout.boundary[tel],
        )
        n_mask = _tailcuts(
            charge, neighbours, raised[image] * picture, raised[image] * boundary, queue
        )
        if n_mask == 0 and raised[image] > 1:
            n_mask = _tailcuts(charge, neighbours, picture, boundary, queue)
        if n_mask == 0:
            continue
        size = x = y = 0.0
        for pixel in queue[:n_mask]:
            ring[pixel] = 0
            size += charge[pixel]
            x += charge[pixel] * layout.xy[first + pixel, 0]
            y += charge[pixel] * layout.xy[first + pixel, 1]
        out.size[image], out.local_distance[image] = size, np.hypot(x, y) / size

        region = queue[: _extend(ring, layout.neighbour_of[first:], cleaning.rings, queue, n_mask)]
        if is_reducing:
            ring[dropped] = DROPPED
            region = region[~dropped[region]]
        out.has_times[image] = _has_times(time, region, n_mask)
        rules = quiet_ring, out.skips_zeros[image], cleaning.format_1_noise
        if cleaning.whole_camera:
            pedestal, noise = _noise(charge, ring, *rules)
            out.sky_noise[image] = noise
        else:
            pedestal, noise = _noise(charge[region], ring[region], *rules)
            sky = _noise(charge, ring, quiet_ring, False, cleaning.format_1_noise)[1]
            is_blank = sky < noise / 2
            out.sky_noise[image] = noise / _STRAY_LIGHT if is_blank else sky
        if n_mask > _CROWDED_SHARE * len(charge):  # the cleaning has taken the noise for light
            out.sky_noise[image] = _noise(charge, ring, 0, False, False)[1]
        out.pedestal[image], out.noise[image] = pedestal, noise
    return out


@kernel
def _dropped(
    charge: np.ndarray, neighbour_of: np.ndarray, cleaning: Cleaning, queue: np.ndarray
) -> np.ndarray:
    """The pixels that a data volume reduction drops. Reducing twice drops no others."""
    ring = np.full(len(charge), BEYOND, np.int8)
    bright = np.flatnonzero(charge > cleaning.reduction_threshold_pe)
    ring[bright], queue[: len(bright)] = 0, bright
    _extend(ring, neighbour_of, cleaning.reduction_rings, queue, len(bright))
    return ring == BEYOND


@kernel
def _mend(charge: np.ndarray, time: np.ndarray) -> int:
    """Returns the number of charges that are 0."""
    n_zero = 0
    for pixel in range(len(charge)):
        charge[pixel] = charge[pixel] if abs(charge[pixel]) < np.float32(_MAX_CHARGE_PE) else 0
        n_zero += charge[pixel] == 0
    for pixel in range(len(time)):
        time[pixel] = time[pixel] if abs(time[pixel]) < np.float32(_MAX_TIME_NS) else np.nan
    return n_zero


@kernel
def _tailcuts(
    charge: np.ndarray, neighbours: np.ndarray, picture: float, boundary: float, mask: np.ndarray
) -> int:
    """List in ``mask`` the pixels above one threshold beside a pixel above the other."""
    n_mask, lower = 0, min(picture, boundary)
    for pixel in range(len(charge)):
        if charge[pixel] < lower:
            continue
        brightest = -np.inf
        for column in range(neighbours.shape[1]):
            if neighbours[pixel, column] >= 0:
                brightest = max(brightest, charge[neighbours[pixel, column]])
        if (charge[pixel] >= boundary and brightest >= picture) or (
            charge[pixel] >= picture and brightest >= boundary
        ):
            mask[n_mask] = pixel
            n_mask += 1
    return n_mask


@kernel
def _extend(
    ring: np.ndarray, neighbour_of: np.ndarray, rings: int, queue: np.ndarray, n_queued: int
) -> int:
    """Number the rings around the queued pixels, queue their pixels too, and count all."""
    head = 0
    for number in range(1, rings + 1):
        # No branches, which would be mispredicted; unsigned indices skip numba's wrap-around.
        inner, head = range(head, n_queued), n_queued
        for place in inner:
            pixel = np.uint32(queue[np.uint64(place)])
            for column in range(neighbour_of.shape[1]):
                listed = neighbour_of[pixel, column]
                other = np.uint32(listed) if listed >= 0 else pixel
                before = ring[other]
                ring[other] = min(before, number)
                queue[np.uint64(n_queued)] = other
                n_queued += before == BEYOND
    return n_queued


@kernel
def _has_times(time: np.ndarray, region: np.ndarray, n_mask: int) -> bool:
    """Whether the mask has a time at all, and the region more than one value."""
    reference = np.nan
    for place in range(len(region)):
        value = time[region[place]]
        if np.isnan(reference) and place < n_mask:
            reference = value
        if abs(value - reference) > 0:
            return True
    return False


@kernel
def _noise(
    charge: np.ndarray, ring: np.ndarray, inner: int, skips_zeros: bool, is_format_1: bool
) -> tuple[float, float]:
    """Only the lower half counts, which stars and faint showers leave alone."""
    # Integer sums vectorise, and their result does not depend on the order of the pixels.
    steps, limit = np.float32(256), np.float32(100)
    total = n_quiet = 0
    for pixel in range(len(charge)):
        used = _is_quiet(charge[pixel], ring[pixel], inner, skips_zeros)
        total += used * np.int32(max(-limit, min(charge[pixel], limit)) * steps)
        n_quiet += used
    mean = total // max(n_quiet, 1)
    total = n_below = 0
    for pixel in range(len(charge)):
        below = mean - np.int32(max(-limit, min(charge[pixel], limit)) * steps)
        used = _is_quiet(charge[pixel], ring[pixel], inner, skips_zeros) & (below > 0)
        total += used * below * below
        n_below += used
    # With rounded charges, the count below jumps whenever the mean crosses a step.
    count = n_below if is_format_1 else n_quiet / 2
    return mean / float(steps), np.sqrt(total / max(count, 1)) / float(steps)


@kernel
def _is_quiet(charge: float, ring: int, inner: int, skips_zeros: bool) -> bool:
    return (ring >= inner) & (ring != DROPPED) & ((charge != 0) | (not skips_zeros))
