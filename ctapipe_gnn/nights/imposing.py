"""Turning simulated images into those of another night, before they are cleaned.

Training draws such nights at random, and ``--night`` imposes a measured one.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..data.events import Events, Images, scramble
from ..data.layout import LayoutArrays
from ..graphs.cleaning import BLANK_SHARE, Cleaning, clean
from .changes import AFTERPULSE_PE, DEAD_NOISE, EMPTY_NOISE, Changes
from .mending import bias_share, fill_from_neighbours

# Reading random numbers from tables, at a random offset, is many times faster than drawing them.
_TABLE = 2**16
_SKY_LEVELS_PE = np.geomspace(0.03, 300, 24)
_SINGLE_PE_SPREAD = 0.4
#: The spread of the times at which the sky's photons fall into an integration window.
_WINDOW_SPREAD_NS = 2.0
#: The same for the photons of a shower in one pixel, and how far noise pulls a pulse of its size.
_PHOTON_SPREAD_NS, _PULL_NS = 1.5, 1.2
#: The shower's light is taken to end this many rings from the mask.
_LIT_RINGS = 2
#: Beyond, this share of the missing variance is amplified noise.
_AMPLIFIED = 0.78
#: Where each pixel's own peak is sought, this share of the pixels around a mask is so far in time.
_ASTRAY_SHARE, _ASTRAY_NS = 0.3, 5.0
_MAX_PHOTONS = 20_000


class _Tail(NamedTuple):
    """What a brighter sky does to an extractor's largest noise."""

    #: noise is amplified up to so many noises, which leaves this share of its variance
    limit: float
    variance_left: float
    #: new noise is as skewed as this share of its photons
    photons: float


#: An extractor that seeks each pixel's own peak has a pedestal of about one noise, and keeps its
#: long tail under any sky. The others have none, and their tail gets shorter.
_SEEKING_PEDESTAL, _SEEKING_TAIL, _USUAL_TAIL = 0.5, _Tail(5.1, 1.0, 0.5), _Tail(2.1, 0.89, 1.0)


class _Tables(NamedTuple):
    #: at each of `_SKY_LEVELS_PE`, with a mean of 0 and a variance of 1
    sky: np.ndarray
    normal: np.ndarray
    uniform: np.ndarray
    exponential: np.ndarray


def impose(events: Events, changes: Changes, pedestal: np.ndarray, seeds: np.ndarray) -> None:
    """Overwrite the pixels of ``events``. ``pedestal`` and ``seeds`` have an entry an image."""
    rings = clean(events, Cleaning(_LIT_RINGS)).ring
    _impose(events.layout.arrays, events.images, rings, changes, pedestal, seeds, _tables())


@cache
def _tables() -> _Tables:
    rng, size = np.random.default_rng(0), 2 * _TABLE
    photons = rng.poisson(_SKY_LEVELS_PE[:, None], (len(_SKY_LEVELS_PE), size))
    sky = rng.normal(photons, _SINGLE_PE_SPREAD * np.sqrt(photons))
    sky = (sky - sky.mean(axis=1, keepdims=True)) / sky.std(axis=1, keepdims=True)
    tables = sky, rng.normal(size=size), rng.random(size), rng.exponential(size=size)
    return _Tables(*(table.astype(np.float32) for table in tables))


@kernel
def _place(seed: int, purpose: int) -> np.int64:
    """Where in a table the numbers start that an image uses for one purpose."""
    return np.int64(scramble(seed + np.uint64(purpose)) % np.uint64(_TABLE))


@kernel
def _impose(
    layout: LayoutArrays,
    images: Images,
    rings: np.ndarray,
    changes: Changes,
    pedestal: np.ndarray,
    seeds: np.ndarray,
    tables: _Tables,
) -> None:
    for image in range(len(seeds)):
        camera, start, stop = changes.cameras[image], images.ptr[image], images.ptr[image + 1]
        charge, time = images.charge[start:stop], images.time[start:stop]
        neighbours = layout.neighbours[layout.first_pixel[images.telescope[image]] :]
        seed, base = scramble(seeds[image]), np.float32(pedestal[image])
        is_empty = charge == 0
        if camera.blur > 0:
            _blur(charge, time, rings[start:stop], neighbours, camera, base, seed, tables)
        if camera.light != 1 or camera.sky > 0 or camera.bias != 0:
            _disturb_times(charge, time, rings[start:stop], neighbours, camera, seed, tables)
            _change_light_and_sky(charge, rings[start:stop], camera, base, seed, tables)
        noise = np.sqrt(camera.noise**2 + camera.sky)
        if camera.afterpulses > 0:
            _add_afterpulses(charge, time, camera.afterpulses, seed, tables)
        if camera.first_pixel >= 0:
            pixels = changes.pixels[camera.first_pixel : camera.first_pixel + len(charge)]
            _change_pixels(charge, time, neighbours, pixels, noise, seed, tables)
        if np.count_nonzero(is_empty) > BLANK_SHARE * len(charge):
            charge[is_empty] = 0  # what a data volume reduction dropped sees no sky either


@kernel
def _blur(
    charge: np.ndarray,
    time: np.ndarray,
    ring: np.ndarray,
    neighbours: np.ndarray,
    camera: np.record,
    pedestal: float,
    seed: int,
    tables: _Tables,
) -> None:
    """Move single photo-electrons, which keeps their statistics."""
    before, spacing = charge.copy(), -1 / np.log1p(-camera.blur)
    draw, spread = _place(seed, 0), tables.normal[_place(seed, 10) :]
    for pixel in np.flatnonzero(ring <= _LIT_RINGS):
        n = 0
        while n < neighbours.shape[1] and neighbours[pixel, n] >= 0:
            n += 1
        light = before[pixel] - pedestal * bias_share(before[pixel], camera.noise)
        if n == 0 or not light > 0:
            continue
        # The moved charge takes some noise along, which real blur leaves where it is.
        noise = min(light / 2, camera.noise) ** 2 + _SINGLE_PE_SPREAD**2 * light
        charge[pixel] += np.sqrt(camera.blur * (2 - camera.blur) * noise) * spread[pixel]
        draw = (draw + 1) % _TABLE
        left = int(min(light, _MAX_PHOTONS) + tables.uniform[_TABLE + draw])
        while left > spacing * tables.exponential[draw]:
            left -= 1 + int(spacing * tables.exponential[draw])
            other = neighbours[pixel, min(int(tables.uniform[draw] * n), n - 1)]
            if not np.isnan(time[pixel]):
                late = time[pixel] - time[other] + _PHOTON_SPREAD_NS * tables.normal[draw]
                time[other] += late / (1 + max(charge[other], camera.noise))
            charge[pixel] -= 1
            charge[other] += 1
            draw = (draw + 1) % _TABLE


@kernel
def _change_light_and_sky(
    charge: np.ndarray,
    ring: np.ndarray,
    camera: np.record,
    pedestal: float,
    seed: int,
    tables: _Tables,
) -> None:
    """The shower is dimmed and gets new noise. Further out, most comes from amplifying the old.

    An extractor makes neighbours' noise alike, in charge and in time, and does so under any sky.
    Independent noise would wash that out, and leave images cleaner than real ones.
    """
    zero, one, light, usual = np.float32(0), np.float32(1), camera.light, camera.noise
    noise = np.sqrt(usual**2 + camera.sky)
    # Dimming a pixel dims its noise and its bias too, which the night does not do.
    added = np.sqrt(max(noise**2 - (light * usual) ** 2, zero))
    bias = camera.bias + (one - light) * pedestal
    thinned = np.float32(1 + _SINGLE_PE_SPREAD**2) * max(light * (one - light), zero)
    amplified = np.sqrt(one + np.float32(_AMPLIFIED) * camera.sky / usual**2) - one
    tail = _SEEKING_TAIL if pedestal > _SEEKING_PEDESTAL * usual else _USUAL_TAIL
    added_far = np.sqrt(camera.sky * np.float32(1 - _AMPLIFIED * tail.variance_left))
    level = min(np.searchsorted(_SKY_LEVELS_PE, tail.photons * added**2), len(_SKY_LEVELS_PE) - 1)
    sky, thinning = tables.sky[level, _place(seed, 1) :], tables.normal[_place(seed, 2) :]
    is_far, clipped = ring > _LIT_RINGS, np.fmin(charge - pedestal, np.float32(tail.limit) * usual)
    mean = np.float32((clipped * is_far).sum() / max(is_far.sum(), 1))
    for pixel in range(len(charge)):
        far = charge[pixel] + amplified * (clipped[pixel] - mean) + added_far * sky[pixel]
        lost = np.sqrt(thinned * max(charge[pixel] - pedestal - usual / np.float32(2), zero))
        near = light * charge[pixel] + added * sky[pixel] + lost * thinning[pixel]
        charge[pixel] = (
            far + camera.bias if is_far[pixel] else near + bias * bias_share(near, noise)
        )


@kernel
def _disturb_times(
    charge: np.ndarray,
    time: np.ndarray,
    ring: np.ndarray,
    neighbours: np.ndarray,
    camera: np.record,
    seed: int,
    tables: _Tables,
) -> None:
    """Noise pulls at the shower's times. It takes faint pulses over, if the extractor lets it."""
    lit, n_rim, n_astray = np.flatnonzero(ring <= _LIT_RINGS), 0, 0
    for pixel in lit:
        for other in neighbours[pixel]:
            if ring[pixel] == 1 and other >= 0 and ring[other] == 0:
                n_rim += 1
                n_astray += abs(time[pixel] - time[other]) > _ASTRAY_NS
    noise = np.sqrt(camera.noise**2 + camera.sky)
    kept = min(camera.light * camera.noise / noise, 1)
    takeover = (1 - kept) * min(n_astray / max(n_rim, 1) / _ASTRAY_SHARE, 1) ** 2
    jitter, chance = tables.normal[_place(seed, 3) :], tables.uniform[_place(seed, 4) :]
    for pixel in lit:
        pulse = max(camera.light * charge[pixel], 0) / noise
        if chance[pixel] * (1 + pulse**2) < takeover:
            time[pixel] = time[(pixel + len(time) // 2) % len(time)]
        else:
            time[pixel] += _PULL_NS * np.sqrt(1 - kept**2) / (pulse + 2) * jitter[pixel]


@kernel
def _add_afterpulses(
    charge: np.ndarray, time: np.ndarray, share: float, seed: int, tables: _Tables
) -> None:
    gaps, sizes = tables.exponential[_place(seed, 5) :], tables.exponential[_place(seed, 6) :]
    jitter, place = tables.normal[_place(seed, 7) :], 0.0
    for n in range(len(charge)):
        place += gaps[n] / share
        if place >= len(charge):
            return
        pixel, pulse = int(place), AFTERPULSE_PE * (1 + sizes[n])
        time[pixel] += _WINDOW_SPREAD_NS * jitter[n] * pulse / (pulse + max(charge[pixel], 0))
        charge[pixel] += pulse


@kernel
def _change_pixels(
    charge: np.ndarray,
    time: np.ndarray,
    neighbours: np.ndarray,
    pixels: np.ndarray,
    noise: float,
    seed: int,
    tables: _Tables,
) -> None:
    starlight, jitter = tables.normal[_place(seed, 8) :], tables.normal[_place(seed, 9) :]
    for pixel in range(len(charge)):
        own = pixels[pixel]
        if own.noise > 1:
            added = noise * np.sqrt(own.noise**2 - 1)
            pull = _WINDOW_SPREAD_NS * added / (max(charge[pixel], 0) + 2 * noise * own.noise)
            time[pixel] += pull * jitter[pixel]
            charge[pixel] += added * starlight[pixel]
        charge[pixel] = (own.gain * charge[pixel] + own.bias) * (own.noise >= DEAD_NOISE)
        time[pixel] += own.delay
    fill_from_neighbours(charge, time, neighbours, pixels, False)
    for pixel in range(len(charge)):
        if pixels[pixel].noise < EMPTY_NOISE:
            charge[pixel] = 0
