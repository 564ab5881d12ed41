"""Undoing what can be undone of a night: bias, gains, delays, stars, dead pixels, islands."""

from dataclasses import replace

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events, Images
from ..data.layout import LayoutArrays
from ..graphs.builder import GraphBuilder, Inspected
from .changes import DEAD_NOISE, Changes

#: An extractor that seeks the peak lifts empty pixels; a pulse of this many noises halves that.
_BIAS_REACH = 4.5
#: A picture threshold of this many noises leaves hardly any island.
_PICTURE_NOISES = 6.5


def inspect_mended(builder: GraphBuilder, events: Events, changes: Changes | None) -> Inspected:
    """Select the events as they were recorded, then mend their pixels in place and clean those.

    So mending changes no cut, and any other analysis can select the same events.
    """
    recorded = builder.inspect(events)
    if changes is None or not recorded.selection.passed.any():
        return recorded
    events, selection = replace(recorded.events, night=changes.cameras), recorded.selection
    _mend(events.layout.arrays, events.images, recorded.images_of(selection.passed), changes)
    raised = _raised_thresholds(recorded, changes.cameras) * selection.passed[events.event_of_image]
    mended = builder.inspect(events, raised)
    passed = selection.passed & (mended.count_images(mended.cleaned.size > 0) > 0)
    sky_noise = np.where(
        recorded.cleaned.size > 0, recorded.cleaned.sky_noise, mended.cleaned.sky_noise
    )
    cleaned = mended.cleaned._replace(sky_noise=sky_noise)
    return Inspected(mended.events, cleaned, selection._replace(passed=passed))


def _raised_thresholds(recorded: Inspected, cameras: np.ndarray) -> np.ndarray:
    """Islands of noise would turn an image's axis, so a bright sky gets higher thresholds."""
    events, noise = recorded.events, np.sqrt(cameras["noise"] ** 2 + cameras["sky"])
    pedestal = np.maximum(recorded.cleaned.pedestal - cameras["bias"], 0)
    needed = (pedestal + _PICTURE_NOISES * noise) / events.layout.arrays.picture[events.telescope]
    return np.fmax(np.fmin(needed, noise / cameras["noise"]), 1).astype(np.float32)


@kernel
def bias_share(charge: float, noise: float) -> float:
    """The share of an empty pixel's bias that a pixel with this charge has."""
    pulse = np.maximum(charge, np.float32(0)) / (np.float32(_BIAS_REACH) * noise)
    return np.float32(1) / (np.float32(1) + np.square(pulse * pulse))


@kernel
def _mend(layout: LayoutArrays, images: Images, chosen: np.ndarray, changes: Changes) -> None:
    for image in chosen:
        camera, start, stop = changes.cameras[image], images.ptr[image], images.ptr[image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        noise = np.sqrt(camera.noise**2 + max(camera.sky, np.float32(0)))
        extra, scale = camera.bias, camera.scale  # as locals, so that the loop vectorises
        for pixel in range(len(charge)):
            bias = extra * bias_share(charge[pixel] - extra, noise)
            charge[pixel] = (charge[pixel] - bias * np.float32(charge[pixel] != 0)) * scale
        if camera.first_pixel < 0:
            continue
        pixels = changes.pixels[camera.first_pixel : camera.first_pixel + len(charge)]
        for pixel in range(len(charge)):
            own = pixels[pixel]
            charge[pixel] = (charge[pixel] - own.bias * np.float32(charge[pixel] != 0)) / own.gain
            time[pixel] -= own.delay
        neighbours = layout.neighbours[layout.first_pixel[images.telescope[image]] :]
        fill_from_neighbours(charge, time, neighbours, pixels, True)


@kernel
def fill_from_neighbours(
    charge: np.ndarray, time: np.ndarray, neighbours: np.ndarray, pixels: np.ndarray, mends: bool
) -> None:
    """Give each dead pixel the mean of its working neighbours, as ctapipe's calibration does.

    To mend is to do more: the inside of a dead patch is filled from its rim, and a pixel with a
    star keeps only so much of its own charge that it is as noisy as the others.
    """
    for is_inside in (False, True):
        for pixel in range(len(charge)):
            noise = pixels[pixel].noise
            if noise >= DEAD_NOISE and not (mends and noise > 1):
                continue
            n = n_working = 0
            total = weight = weighted_time = 0.0
            for other in neighbours[pixel]:
                works = other >= 0 and pixels[other].noise >= DEAD_NOISE
                n_working += works
                if works or (other >= 0 and is_inside and charge[other] != 0):
                    n, total = n + 1, total + charge[other]
                    if not np.isnan(time[other]):
                        share = max(charge[other], 0.0) + 0.1 if mends else 1.0
                        weight, weighted_time = weight + share, weighted_time + share * time[other]
            if is_inside != (n_working == 0) or (is_inside and not mends):
                continue
            own = 1 / noise if noise > 1 else 0.0
            charge[pixel] = own * charge[pixel] + (1 - own) * total / max(n, 1)
            if own == 0:
                time[pixel] = weighted_time / weight
