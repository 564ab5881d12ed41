"""Random nights for training: imposed on the images, and then mended as a measured one is."""

from typing import NamedTuple

import numpy as np

from ..config.settings import AugmentationSettings
from ..data.events import Events
from ..data.layout import TelescopeType
from ..graphs.views import random_views
from .changes import (
    DEAD_NOISE,
    Changes,
    hole_share,
    starlit_share,
    unchanged_cameras,
    unchanged_pixels,
)
from .imposing import impose

#: The largest chance for each telescope of an event to be absent.
_MAX_ABSENT = 0.6
#: `Cleaned.noise` is the width of the lower half, which is about this share of the whole.
_LOWER_WIDTH = 0.9
#: The telescopes of an event share its night, each within this relative spread.
_OWN_SPREAD = 0.15
#: The images of a batch share this many faulty cameras of each type.
_N_CAMERAS = 8
#: A star multiplies its pixel's variance by up to this, and its neighbours get this share of that.
_BRIGHTEST_STAR, _STAR_HALO = 30, 0.1
#: A dead patch grows from one pixel and its neighbours to about this many.
_PATCH_PIXELS = 20


class Augmented(NamedTuple):
    events: Events
    #: what scoring would know of the night, and mend; None for no night
    known: Changes | None
    #: for each event, the share of the shower's light that is left
    light: np.ndarray
    #: see `graphs.views`
    views: np.ndarray


def augment(
    events: Events,
    noise: np.ndarray,
    pedestal: np.ndarray,
    settings: AugmentationSettings,
    rng: np.random.Generator,
    extreme: bool = False,
    most_light: float = 1.0,
) -> Augmented:
    """Give each event a night, remove telescopes, and mirror. Overwrites the pixels of ``events``.

    ``noise`` and ``pedestal`` are those of each image. ``extreme`` gives all events the limits
    of sky, blur, afterpulses and light.
    """
    n, event, noise = len(events), events.event_of_image, noise / _LOWER_WIDTH

    def way_of_event() -> np.ndarray:
        return np.ones(n) if extreme else rng.random(n) * (rng.random(n) < settings.share)

    def sometimes(limit: float) -> np.ndarray:
        """For each image, a value from 0 to the limit."""
        own = rng.normal(1, _OWN_SPREAD * (not extreme), len(event))
        return limit * np.clip(way_of_event()[event] * own, 0, 1)

    cameras = unchanged_cameras(len(event))
    cameras["noise"], more_sky = np.maximum(noise, 0.1), sometimes(settings.max_noise_factor - 1)
    # Where the extractor is biased, it is so in step with the noise.
    cameras["sky"], cameras["bias"] = more_sky * noise**2, (np.sqrt(1 + more_sky) - 1) * pedestal
    cameras["blur"] = sometimes(settings.max_blur)
    cameras["afterpulses"] = sometimes(np.sqrt(settings.max_afterpulses)) ** 2
    light = most_light * (1 - (1 - settings.min_efficiency) * way_of_event())
    cameras["light"] = light[event]
    cameras["scale"] = np.exp(rng.normal(0, settings.gain_spread, len(event)))
    pixels = _add_faults(events, cameras, settings, rng)
    impose(
        events, Changes(cameras, pixels), pedestal, rng.integers(2**63, size=len(event), dtype="u8")
    )
    # These spreads stand for what a measurement leaves.
    pixels["gain"], pixels["delay"] = 1, 0

    absent_share = rng.random(n) * _MAX_ABSENT * (rng.random(n) < settings.absent_share)
    absent = rng.random(events.silent.shape) < absent_share[:, None]
    if absent.any():
        events, kept = events.without_telescopes(absent)
        cameras = cameras[kept]
    return Augmented(
        events, Changes(cameras, pixels), light, random_views(n, rng) * settings.mirror
    )


def _add_faults(
    events: Events, cameras: np.ndarray, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    """The pixels of some faulty cameras, to which the rows of ``cameras`` are made to point."""
    is_faulty = (rng.random(len(events)) < settings.share)[events.event_of_image]
    type_index, parts = events.layout.type_index[events.telescope], [unchanged_pixels(0)]
    for number in np.unique(type_index[is_faulty]):
        pixels = _faulty_pixels(events.layout.types[number], settings, rng)
        images = np.flatnonzero(is_faulty & (type_index == number))
        chosen = rng.integers(len(pixels), size=len(images))
        cameras["first_pixel"][images] = sum(map(len, parts)) + chosen * pixels.shape[1]
        is_dead, neighbours = pixels["noise"] < DEAD_NOISE, events.layout.types[number].neighbours
        cameras["dead"][images] = is_dead.mean(axis=1)[chosen]
        cameras["holes"][images] = hole_share(is_dead, neighbours)[chosen]
        cameras["starlit"][images] = starlit_share(pixels["noise"])[chosen]
        parts.append(pixels.ravel())
    return np.concatenate(parts)


def _faulty_pixels(
    tel_type: TelescopeType, settings: AugmentationSettings, rng: np.random.Generator
) -> np.ndarray:
    """(`_N_CAMERAS`, n_pixels) of `changes.PIXEL`."""
    shape = _N_CAMERAS, len(tel_type.pixels)

    def up_to(limit: float) -> np.ndarray:
        return limit * rng.random((_N_CAMERAS, 1)) * (rng.random((_N_CAMERAS, 1)) < settings.share)

    def of_neighbours(values: np.ndarray) -> np.ndarray:
        return (values[:, tel_type.neighbours] * (tel_type.neighbours >= 0)).sum(axis=2)

    pixels = unchanged_pixels(shape[0] * shape[1]).reshape(shape)
    pixels["gain"] = np.exp(up_to(settings.pixel_gain_spread) * rng.standard_normal(shape))
    pixels["delay"] = up_to(settings.pixel_time_spread_ns) * rng.standard_normal(shape)
    stars = (rng.random(shape) < up_to(settings.max_star_share)) * _BRIGHTEST_STAR ** rng.random(
        shape
    )
    pixels["noise"] = np.sqrt(1 + stars + _STAR_HALO * of_neighbours(stars))

    # Pixels die alone, or a module at a time.
    dead_share, in_patches = up_to(settings.max_dead_share), rng.random((_N_CAMERAS, 1))
    centres = rng.random(shape) < dead_share * in_patches / _PATCH_PIXELS
    is_dead = centres | (of_neighbours(centres) > 0)
    for _ in range(2):
        is_dead |= of_neighbours(is_dead) * rng.random(shape) > 0.9
    is_dead |= rng.random(shape) < dead_share * (1 - in_patches)
    pixels["noise"] = np.where(
        is_dead, DEAD_NOISE / 2 * (rng.random((_N_CAMERAS, 1)) < 0.5), pixels["noise"]
    )
    return pixels
