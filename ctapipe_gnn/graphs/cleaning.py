"""Tailcuts and extension rings, and what they tell about each image."""

from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events, Images
from ..data.layout import LayoutArrays

#: The ring of a pixel that the extension did not reach.
BEYOND = 127
_MAX_CHARGE_PE = 1e7
_MAX_TIME_NS = 1e9


class Cleaned(NamedTuple):
    """``ring`` has an entry for each pixel, the others one for each image."""

    #: 0 in the tailcuts mask, then 1, 2, ... and `BEYOND`
    ring: np.ndarray
    size: np.ndarray
    #: of the centre of gravity from the camera's centre, in m
    local_distance: np.ndarray
    #: mean and lower half-width of the charges away from the mask, in p.e.
    pedestal: np.ndarray
    noise: np.ndarray
    has_times: np.ndarray
    #: data volume reduction has zeroed pixels that the graphs use
    lacks_pixels: np.ndarray


def clean(events: Events, rings: int, whole_camera: bool = False) -> Cleaned:
    """Clean all images. Unusable charges become 0 and unusable times NaN, in place.

    Without ``whole_camera``, nothing beyond the rings affects the result.
    """
    return _clean(events.layout.arrays, events.images, rings, whole_camera)


@kernel
def _clean(layout: LayoutArrays, images: Images, rings: int, whole_camera: bool) -> Cleaned:
    n = len(images.telescope)
    out = Cleaned(
        np.full(len(images.charge), BEYOND, np.int8),
        np.zeros(n),
        np.zeros(n),
        np.zeros(n),
        np.zeros(n),
        np.zeros(n, np.bool_),
        np.zeros(n, np.bool_),
    )
    queue = np.empty(len(layout.xy) + 1, np.int32)
    for image in range(n):
        tel, start, stop = images.telescope[image], images.ptr[image], images.ptr[image + 1]
        charge, time, ring = (
            images.charge[start:stop],
            images.time[start:stop],
            out.ring[start:stop],
        )
        first = layout.first_pixel[tel]
        n_zero = _mend(charge, time)
        n_mask = _tailcuts(
            charge, layout.neighbours[first:], layout.picture[tel], layout.boundary[tel], queue
        )
        if n_mask == 0:
            continue
        size = x = y = 0.0
        for pixel in queue[:n_mask]:
            ring[pixel] = 0
            size += charge[pixel]
            x += charge[pixel] * layout.xy[first + pixel, 0]
            y += charge[pixel] * layout.xy[first + pixel, 1]
        out.size[image], out.local_distance[image] = size, np.hypot(x, y) / size

        region = queue[: _extend(ring, layout.neighbour_of[first:], rings, queue, n_mask)]
        out.has_times[image] = _has_times(time, region, n_mask)
        if whole_camera:
            out.pedestal[image], out.noise[image] = _noise(charge, ring, min(rings, 2))
            out.lacks_pixels[image] = 3 * n_zero > len(charge)
        else:
            near, its_ring = charge[region], ring[region]
            out.pedestal[image], out.noise[image] = _noise(near, its_ring, min(rings, 2))
            out.lacks_pixels[image] = _outer_ring_is_blank(near, its_ring, rings)
    return out


@kernel
def _mend(charge: np.ndarray, time: np.ndarray) -> int:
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
def _noise(charge: np.ndarray, ring: np.ndarray, inner: int) -> tuple[float, float]:
    """Only the lower half counts, which stars and faint showers leave alone."""
    # Integer sums vectorise, and their result does not depend on the order of the pixels.
    steps, limit = np.float32(256), np.float32(100)
    total = count = 0
    for pixel in range(len(charge)):
        used = (ring[pixel] >= inner) & (charge[pixel] != 0)
        total += used * np.int32(max(-limit, min(charge[pixel], limit)) * steps)
        count += used
    mean = total // max(count, 1)
    total = count = 0
    for pixel in range(len(charge)):
        below = mean - np.int32(max(-limit, min(charge[pixel], limit)) * steps)
        used = (ring[pixel] >= inner) & (charge[pixel] != 0) & (below > 0)
        total += used * below * below
        count += used
    return mean / float(steps), np.sqrt(total / max(count, 1)) / float(steps)


@kernel
def _outer_ring_is_blank(charge: np.ndarray, ring: np.ndarray, rings: int) -> bool:
    n_outer = n_zero = 0
    for pixel in range(len(charge)):
        if ring[pixel] == rings:
            n_outer += 1
            n_zero += charge[pixel] == 0
    # Rounding and dead pixels leave a few zeros in any image.
    return n_zero > 4 and 2 * n_zero > n_outer
