"""Measuring the state of each camera on a sample of events, without knowing what they are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..core.parallel import map_ahead
from ..core.ragged import pointers
from ..data.events import Events
from ..graphs.cleaning import Cleaned, Cleaning, clean
from .blur import Gauge, contrast_terms, pooled
from .changes import AFTERPULSE_PE
from .light import core_distances, relative_light
from .pixels import PixelEstimates
from .state import QUANTITIES, CameraState, Estimate
from .sums import QUIET_RING, add_showers, add_sky, empty_sums

#: A camera with fewer images is not measured.
MIN_IMAGES = 20
#: The sky by itself hardly ever lifts a pixel by this many noises and an afterpulse's charge.
_TAIL = 5.0
#: In picture thresholds: a lone pulse counts as no more, or it would pass for a star.
_MOST_SKY = 2.0
#: Where pixels are quiet in less than this share of the images, all charges count as sky.
_LEAST_QUIET = 0.25
#: Blur is measured on images this far above the size cut, which training has seen all of.
_BRIGHT = 1.4
#: States are rounded, so that a night file holds exactly what was measured.
_DIGITS, _PIXEL_DECIMALS = 4, 3


class Part(NamedTuple):
    """Some events of a sample, cleaned for the measurement."""

    events: Events
    cleaned: Cleaned
    #: of each image
    impact: np.ndarray


class Reading(NamedTuple):
    """What one camera's images show by themselves."""

    estimates: PixelEstimates
    #: what `blur.Gauge` takes
    terms: np.ndarray
    weight: float
    #: of its images, in their order
    light: np.ndarray


def prepare(events: Events, cleaning: Cleaning, stereo: bool = True) -> Part:
    """``cleaning`` is the model's: a reduction that it sees the images through counts here too."""
    cleaned = clean(events, cleaning._replace(rings=QUIET_RING - 1, whole_camera=False))
    if stereo and len(events.layout) > 1:
        return Part(events, cleaned, core_distances(events, cleaned))
    return Part(events, cleaned, np.full(len(events.telescope), np.nan))


def measure(
    parts: Sequence[Part], gauges: Sequence[Gauge | None], n_threads: int = 0
) -> dict[int, CameraState]:
    """By index in the layout, of whose telescopes ``gauges`` has one each."""
    layout = parts[0].events.layout
    telescope = np.concatenate([part.events.telescope for part in parts])
    n_images = np.bincount(telescope)
    tels = np.flatnonzero(n_images >= MIN_IMAGES).tolist()
    readings = dict(zip(tels, map_ahead(lambda tel: read_camera(parts, tel), tels, n_threads)))
    values = {tel: reading.estimates.values for tel, reading in readings.items()}

    starts = pointers(np.array([len(part.events) for part in parts]))
    event = np.concatenate([at + part.events.event_of_image for at, part in zip(starts, parts)])
    impact, light = np.concatenate([part.impact for part in parts]), np.zeros(len(telescope))
    for tel, reading in readings.items():
        light[telescope == tel] = reading.light / max(layout.cuts["min_size_pe"][tel], 1)
    for design in np.unique(layout.design_index[tels]):
        own = layout.design_index[telescope] == design
        for tel, found in relative_light(
            *(x[own] for x in (event, telescope, light, impact))
        ).items():
            values[tel]["light"] = found
        blurs = {
            tel: gauge(reading.terms, reading.weight)
            for tel, reading in readings.items()
            if layout.design_index[tel] == design and (gauge := gauges[tel]) is not None
        }
        for tel, found in pooled(blurs).items():
            values[tel]["blur"] = found
    return {tel: _state(int(n_images[tel]), readings[tel].estimates) for tel in tels}


def read_camera(parts: Sequence[Part], tel: int) -> Reading:
    """Two passes over the images of one telescope: for the sky, then for the showers."""
    layout = parts[0].events.layout
    neighbours = layout.telescopes[tel].type.neighbours
    sky, showers = empty_sums(len(neighbours))
    own = [(p.events.images, p.cleaned, np.flatnonzero(p.events.telescope == tel)) for p in parts]
    most = _MOST_SKY * layout.arrays.picture[tel]
    shows_sky = [add_sky(*images, most, QUIET_RING, sky) for images in own]
    if np.median(sky.number) < _LEAST_QUIET * np.concatenate(shows_sky).sum():
        sky = empty_sums(len(neighbours))[0]  # the cleaning takes the noise for light
        shows_sky = [add_sky(*images, _MOST_SKY * most, 0, sky) for images in own]
    estimates = PixelEstimates(sky, neighbours)
    noise, bias = (estimates.values.get(name, Estimate()).value for name in ("noise", "bias"))
    is_sound, light = estimates.is_sound, []
    least_size = _BRIGHT * layout.cuts["min_size_pe"][tel]
    for images, is_whole in zip(own, shows_sky):
        tails = np.where(
            is_whole[:, None], bias + np.array([_TAIL * noise + AFTERPULSE_PE, noise]), np.inf
        )
        light.append(add_showers(layout.arrays, *images, least_size, tails, is_sound, showers))
    estimates.add_showers(showers.gain, showers.delay)
    if noise > 0 and (n_quiet := sky.number[is_sound].sum(dtype=float)):
        n_tail, each = showers.tail[is_sound].sum(), np.exp(_TAIL * noise / AFTERPULSE_PE) / n_quiet
        estimates.values["afterpulses"] = Estimate(n_tail * each, np.sqrt(n_tail + 1) * each)
    terms = contrast_terms(showers.contrast, noise / layout.arrays.picture[tel])
    return Reading(estimates, terms, float(showers.contrast.sum()), np.concatenate(light))


def _state(n_images: int, estimates: PixelEstimates) -> CameraState:
    values = {
        name: Estimate(*(float(f"{x:.{_DIGITS}g}") for x in estimates.values.get(name, Estimate())))
        for name in QUANTITIES
    }
    for name in estimates.pixels.dtype.names or ():
        estimates.pixels[name] = estimates.pixels[name].astype(float).round(_PIXEL_DECIMALS)
    return CameraState(n_images, values, estimates.pixels)
