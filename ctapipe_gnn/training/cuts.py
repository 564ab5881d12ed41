"""Cleaning thresholds that fit each camera, from the noise of the training images."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from traitlets.config import Config

from ..core.ragged import spans
from ..data.layout import Cuts, TelescopeType
from ..io.instrument import allowed_in, layouts_of
from ..io.opening import open_input

#: The published cuts stay while about 1 % of the images have an island of pure noise. New ones aim
#: lower: the estimate takes neighbours for independent, and some extractors make them alike.
_TOLERATED_CHANCE, _AIMED_CHANCE = 0.012, 0.003
#: Factors on the published cuts. Steps keep the cuts, and the store, as they are when files are
#: added.
_FACTORS = np.r_[0.5, 1, 1.125, 1.25, 1.375, np.arange(1.5, 4, 0.25), np.arange(4, 50)]
_FILES_PER_CLASS, _CHUNKS_PER_FILE, _ENOUGH_IMAGES = 4, 4, 1000
#: The brighter images are left out, since their light reaches across the camera.
_FAINT_SHARE = 0.5
#: So are the pixels whose neighbours are brightest, which is mostly stray light of the shower.
_QUIET_SHARE = 0.95

#: One telescope of each design, with its cuts.
Derived = list[tuple[TelescopeType, Cuts]]


def derive_cuts(
    classes: Sequence[Sequence[Path]],
    allowed_tels: Collection[int],
    config: Config,
    known: Sequence[tuple[TelescopeType, Cuts]] = (),
) -> Derived:
    """From a few files of the first class that has the telescope: gammas light fewer pixels."""
    derived = list(known)
    for paths in classes:
        images: dict[TelescopeType, list[np.ndarray]] = {}
        for path in paths[:: -(-len(paths) // _FILES_PER_CLASS) or 1]:
            _collect(path, allowed_tels, config, derived, images)
        derived += [(each, cuts_for(each, np.concatenate(parts))) for each, parts in images.items()]
    return derived


def _collect(
    path: Path,
    allowed_tels: Collection[int],
    config: Config,
    derived: Derived,
    images: dict[TelescopeType, list[np.ndarray]],
) -> None:
    with open_input(path, config) as reader:
        layout = layouts_of(reader.subarray, allowed_in(reader.subarray, allowed_tels))[0]
        wanted = {n: 0 for n, each in enumerate(layout.types) if find_cuts(each, derived) is None}
        for events, _ in islice(reader.chunks(layout), _CHUNKS_PER_FILE if wanted else 0):
            events = events.without_calibration_images()
            for number in wanted:
                own, rows = layout.types[number], layout.type_index[events.telescope] == number
                starts = events.images.ptr[:-1][rows][: max(_ENOUGH_IMAGES - wanted[number], 0)]
                charges = events.charge[spans(starts, np.full(len(starts), len(own.pixels)))]
                wanted[number] += len(starts)
                if len(starts):
                    # Of one design, but perhaps with its pixels in another order.
                    key = next((each for each in images if not own.difference(each)), own)
                    images.setdefault(key, []).append(_far_pixels(own, charges))
            if min(wanted.values()) >= _ENOUGH_IMAGES:
                break


def _far_pixels(camera: TelescopeType, charges: np.ndarray) -> np.ndarray:
    """The charges of the fainter images, in the half of the camera far from the shower."""
    images = np.nan_to_num(charges.reshape(-1, len(camera.pixels)), posinf=0, neginf=0)
    is_neighbour = camera.neighbours >= 0
    around = (images[:, camera.neighbours] * is_neighbour).sum(axis=2)
    light = images + around
    peak, brightest = light.max(axis=1), light.argmax(axis=1)
    is_faint = peak <= np.quantile(peak, _FAINT_SHARE, method="higher")
    distance = cdist(camera.pixels[brightest[is_faint]], camera.pixels)
    is_far = distance > np.median(distance, axis=1, keepdims=True)
    level = (around / np.maximum(is_neighbour.sum(axis=1), 1))[is_faint][is_far]
    return images[is_faint][is_far][level <= np.quantile(level, _QUIET_SHARE)]


def cuts_for(camera: TelescopeType, noise: np.ndarray) -> Cuts:
    """The published cuts, times the least of `_FACTORS` that this sample of noise allows."""
    noise, usual = np.sort(noise), Cuts()
    thresholds = np.outer([usual.picture_threshold_pe, usual.boundary_threshold_pe], _FACTORS)
    # Half a pixel stands for the tail that the sample is too small to show.
    shares = (len(noise) - np.searchsorted(noise, thresholds) + 0.5) / len(noise)
    chance = np.count_nonzero(camera.neighbours >= 0) * shares.prod(axis=0)
    limit = np.where(_FACTORS == 1, _TOLERATED_CHANCE, max(_AIMED_CHANCE, chance.min()))
    factor = float(_FACTORS[np.argmax(chance <= limit)])
    return replace(
        usual,
        picture_threshold_pe=factor * usual.picture_threshold_pe,
        boundary_threshold_pe=factor * usual.boundary_threshold_pe,
        min_size_pe=min(factor, 1) * usual.min_size_pe,  # higher thresholds make sizes smaller
    )


def find_cuts(telescope: TelescopeType, derived: Derived) -> Cuts | None:
    return next((cuts for known, cuts in derived if not telescope.difference(known)), None)


def chosen_cuts(given: dict[str, float], telescope: TelescopeType, derived: Derived) -> Cuts:
    """The user's over the derived ones. Beside a threshold of the user's, none is derived."""
    has_thresholds = any(name.endswith("threshold_pe") for name in given)
    return replace((not has_thresholds and find_cuts(telescope, derived)) or Cuts(), **given)
