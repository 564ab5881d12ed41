"""Other nights, made from the training images before they are cleaned."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from ..config.settings import AugmentationSettings
from ..core.compiled import kernel
from ..data.events import Events, Images
from ..graphs.cleaning import BLANK_SHARE

# Reading random numbers from tables, at a random offset, is many times faster than drawing them.
_TABLE = 2**14
_SKY_LEVELS_PE = np.concatenate([[0.0], np.geomspace(0.03, 300, 63)])
_SINGLE_PE_SPREAD = 0.4
#: The largest chance for each telescope of an event to be absent.
_MAX_ABSENT = 0.6


class Augmented(NamedTuple):
    events: Events
    #: for each event, the share of the shower's light that is left
    light: np.ndarray
    mirrored: np.ndarray


def augment(
    events: Events,
    noise: np.ndarray,
    settings: AugmentationSettings,
    rng: np.random.Generator,
    extreme: bool = False,
) -> Augmented:
    """Add sky noise, dim, kill pixels, remove telescopes. Overwrites the pixels of ``events``."""
    n, event, n_images = len(events), events.event_of_image, len(events.telescope)

    def sometimes(usual: float, limit: float) -> np.ndarray:
        way = np.ones(n) if extreme else rng.random(n) * (rng.random(n) < settings.share)
        return usual + (limit - usual) * way

    noise_factor = sometimes(1, settings.max_noise_factor)[event]
    efficiency, dead = sometimes(1, settings.min_efficiency), sometimes(0, settings.max_dead_share)
    # Dimming an image dims its noise too, which the sky does not do.
    sky = (noise_factor - efficiency[event] ** 2) * noise**2
    tables = _random_tables()
    _change_pixels(
        events.images,
        np.column_stack(
            [
                noise,
                noise_factor,
                efficiency[event],
                dead[event],
                np.exp(settings.gain_spread * rng.standard_normal(n_images)),
            ]
        ).astype(np.float32),
        np.searchsorted(_SKY_LEVELS_PE, sky, "right") - 1,
        rng.integers(0, _TABLE, (n_images, 4)),
        *tables,
    )

    absent_share = rng.random(n) * _MAX_ABSENT * (rng.random(n) < settings.absent_share)
    absent = rng.random(events.silent.shape) < absent_share[:, None]
    if absent.any():
        events = events.without_images(absent[event, events.telescope])
        events = replace(events, silent=events.silent & ~absent)
    return Augmented(events, efficiency * (1 - dead), (rng.random(n) < 0.5) & settings.mirror)


@cache
def _random_tables() -> tuple[np.ndarray, ...]:
    """Pedestal-subtracted sky noise at each level, normal numbers and uniform numbers."""
    rng, size = np.random.default_rng(0), 2 * _TABLE
    photons = rng.poisson(_SKY_LEVELS_PE[:, None], (len(_SKY_LEVELS_PE), size))
    sky = rng.normal(photons, _SINGLE_PE_SPREAD * np.sqrt(photons)) - _SKY_LEVELS_PE[:, None]
    return tuple(
        table.astype(np.float32) for table in (sky, rng.normal(size=size), rng.random(size))
    )


@kernel
def _change_pixels(
    images: Images,
    conditions: np.ndarray,
    sky_level: np.ndarray,
    offsets: np.ndarray,
    sky: np.ndarray,
    normal: np.ndarray,
    uniform: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    for image in range(len(sky_level)):
        noise, noise_factor, efficiency, dead, gain = conditions[image]
        new_noise = max(noise, np.float32(0.1)) * np.sqrt(noise_factor)
        pixels = images.charge[images.ptr[image] : images.ptr[image + 1]]
        is_reduced = np.count_nonzero(pixels) < (1 - BLANK_SHARE) * len(pixels)
        takeover = one - efficiency / np.sqrt(noise_factor)
        for start in range(images.ptr[image], images.ptr[image + 1], _TABLE):
            stop = min(start + _TABLE, images.ptr[image + 1])
            charge, time = images.charge[start:stop], images.time[start:stop]
            added, thinning = (
                sky[sky_level[image], offsets[image, 0] :],
                normal[offsets[image, 1] :],
            )
            for_dead, for_time = uniform[offsets[image, 2] :], uniform[offsets[image, 3] :]
            if takeover > 0:
                for pixel in range(len(charge)):
                    # A faint pulse may lose its peak time to the noise: take a far pixel's.
                    if for_time[pixel] * (one + (charge[pixel] / new_noise) ** 2) < takeover:
                        other = pixel + len(time) // 2
                        time[pixel] = time[other - len(time) * (other >= len(time))]
            for pixel in range(len(charge)):
                lost = np.sqrt(efficiency * (one - efficiency) * max(charge[pixel] - noise, zero))
                changed = gain * (
                    efficiency * charge[pixel] + lost * thinning[pixel] + added[pixel]
                )
                is_dropped = is_reduced & (charge[pixel] == 0)  # such a pixel sees no sky either
                charge[pixel] = zero if is_dropped | (for_dead[pixel] < dead) else changed
