"""What a training's data must be like."""

import warnings
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import ks_2samp

from ..core.ragged import owners
from ..data.events import shower_keys
from ..data.layout import SAME_FOCAL_LENGTH, Layout
from ..data.sky import pointing_axes, to_offsets
from ..errors import InputError, MismatchWarning
from ..graphs.selection import describe_cuts
from .balance import signal_shares
from .recipe import Recipe
from .store.dataset import Dataset, Index

#: Distributions are judged on this many events of each class at most.
SAMPLE_EVENTS = 100_000
#: Fewer events of a class than this teach a network next to nothing, so they only draw a warning.
_ENOUGH_EVENTS = 30
_CHANCE = 1e-3
#: Diffuse gammas' offsets spread over a degree or so; a few showers may lie closer by chance.
_RING_WIDTH_DEG, _RING_WIDTH_PER_SHOWER_DEG = 0.1, 0.005
#: A production of rings has a handful, which each lie within a bin of this width.
_MAX_RINGS, _RING_BIN_DEG, _SHOWERS_FOR_RINGS = 10, 0.01, 50


class _Difference(NamedTuple):
    """When the classes differ in a quantity: by their means and the distance of distributions."""

    words: str
    remedy: str
    least_shift: float
    warned_distance: float
    refused_distance: float


_ALIKE = "Give files that were simulated and processed alike."
_SIZE = _Difference(
    "size, so the network may learn brightness instead of shape",
    "Train on simulations with matching energy ranges and spectra.",
    0,
    0.15,
    0.3,
)
_NOISE = _Difference("pixel noise", _ALIKE, 0.05, 0.2, 0.3)
_PEDESTAL = _Difference("pedestal, as with another sky or extractor", _ALIKE, 0.2, 0.2, 0.3)
_BLANKS = _Difference(
    "blank pixels, as by data volume reduction or rounding", _ALIKE, 0.1, 0.2, 0.3
)
#: Of a class, these shares of events may lie at pointings without the other class.
_WARNED_ALONE, _REFUSED_ALONE = 0.2, 0.6


def check_data(data: Dataset, sample: Index, recipe: Recipe) -> None:
    """Refuse data that cannot teach the tasks, or would teach something else."""
    builder = recipe.builder
    _check_classes(data, sample, recipe.tasks)
    if data.lacks_pointing and (builder.uses_pointing or "direction" in recipe.tasks):
        raise InputError(
            "Some training images have no telescope pointing, which stereo events and directions "
            "need. Write the files with their pointing tables, or leave them out."
        )
    if "direction" in recipe.tasks and (place := fixed_source(sample)):
        raise InputError(
            f"The gammas come from {place}, so the direction head would learn its place. "
            "Train the direction on diffuse gammas."
        )
    _check_focal_lengths(data.layout)
    if builder.has_fixed_telescopes:
        _check_one_array(data)
    if "particle_type" in recipe.tasks:
        n_events = min(sample.is_signal.sum(), (~sample.is_signal).sum())
        is_allowed = recipe.allow_mismatch or n_events < _ENOUGH_EVENTS
        _check_pointings(data, is_allowed)
        for difference, values, is_signal in _quantities(sample, data.layout):
            _check_alike(difference, values[is_signal], values[~is_signal], is_allowed)


def _check_classes(data: Dataset, sample: Index, tasks: Sequence[str]) -> None:
    for is_signal, counts in data.cut_counts.items():
        if not (sample.is_signal == is_signal).any():
            raise InputError(
                f"No usable events: no {'signal' if is_signal else 'background'} shower passes the "
                f"selection ({describe_cuts(counts)}). Give more files, or check the allowed "
                "telescopes and the thresholds in TelescopeCuts."
            )
    if set(tasks) - {"particle_type"} and not has_truth(sample):
        raise InputError("Energy and direction need simulated gammas as --signal.")


def has_truth(sample: Index) -> bool:
    return bool(np.isfinite(sample.records["energy_tev"][sample.is_signal]).any())


def fixed_source(sample: Index) -> str:
    """In words, if the gammas are not diffuse."""
    gammas = np.flatnonzero(sample.is_signal)
    gammas = gammas[np.unique(shower_keys(sample.records[gammas]), return_index=True)[1]]
    showers, n = sample.records[gammas], len(gammas)
    if 2 * len(np.unique(showers["alt_deg"] + 1j * showers["az_deg"])) <= n:
        return "a point source"
    axes = pointing_axes(*sample.images["pointing"][sample.image_ptr[gammas]].T)
    offsets = np.hypot(*to_offsets(axes, *np.deg2rad([showers["alt_deg"], showers["az_deg"]])).T)
    width = np.ptp(np.quantile(offsets, [0.1, 0.9]))
    bins = np.sort(np.unique(np.round(offsets / _RING_BIN_DEG), return_counts=True)[1])
    if n > 1 and width < min(_RING_WIDTH_DEG, n * _RING_WIDTH_PER_SHOWER_DEG):
        return f"a ring {np.median(offsets):.2f} deg from the pointing"
    if n >= _SHOWERS_FOR_RINGS and bins[-_MAX_RINGS:].sum() > 0.8 * n:
        return "a few rings around the pointing"
    return ""


def _check_pointings(data: Dataset, is_allowed: bool) -> None:
    """Other shares of the classes are balanced; see `balance`."""
    is_alone = np.isin(signal_shares(data), (0, 1))[data.pointing_of]
    share = max(is_alone[data.is_signal].mean(), is_alone[~data.is_signal].mean())
    message = (
        f"Signal and background differ in their pointing altitude or azimuth: {share:.0%} of one "
        "class have none of the other at their pointing, and teach nothing of the particle type. "
        "Give both classes at each pointing."
    )
    if share > _REFUSED_ALONE and not is_allowed:
        raise InputError(f"{message} Or --allow-mismatch trains all the same.")
    if share > _WARNED_ALONE:
        warnings.warn(message, MismatchWarning, stacklevel=2)


def _check_focal_lengths(layout: Layout) -> None:
    for telescope, design in zip(layout.telescopes, layout.design_index):
        own, first = telescope.type.focal_length, layout.types[design].focal_length
        if abs(own / first - 1) > SAME_FOCAL_LENGTH:
            raise InputError(
                f"The training files give the camera {telescope.type.name} effective focal "
                f"lengths of {first:.2f} and {own:.2f} m. A file without one counts with the "
                "nominal one. Write them all with the same optics, or leave some out."
            )


def _check_one_array(data: Dataset) -> None:
    """The published stereo networks have one slot for each telescope."""
    for name, telescopes in zip(data.names, data.telescopes_of):
        for index in np.setdiff1d(np.arange(len(data.layout)), telescopes)[:1]:
            missing = data.layout.telescopes[index]
            raise InputError(
                f"The training files hold different arrays: '{name}' has no telescope with the "
                f"camera ({missing.type.name}), optics and place of telescope {missing.tel_id} of "
                "another file. Leave that one out with --allowed-tels, or use the default network."
            )


def _quantities(
    sample: Index, layout: Layout
) -> Iterator[tuple[_Difference, np.ndarray, np.ndarray]]:
    """What must be alike, with its values and whether each is of a signal event."""
    images, event = sample.images, owners(sample.image_ptr)
    design = layout.design_index[images["telescope"]]
    for number in np.unique(design):
        # One image of each event, since an event's images are not independent.
        rows = np.flatnonzero((design == number) & (images["size"] > 0))
        rows = rows[np.unique(event[rows], return_index=True)[1]]
        own, is_signal = images[rows], sample.is_signal[event[rows]]
        if len(own):
            usual = max(np.median(own["noise"]), 1e-3)
            blank = own["blanks"]["blank"] / np.maximum(own["blanks"]["pixels"], 1)
            yield _BLANKS, blank, is_signal
            yield _NOISE, own["noise"] / usual, is_signal
            yield _PEDESTAL, own["pedestal"] / usual, is_signal
    showers = np.unique(shower_keys(sample.records), return_index=True)[1]  # without reuses
    sizes = np.add.reduceat(images["size"], sample.image_ptr[:-1])
    yield _SIZE, sizes[showers], sample.is_signal[showers]


def _check_alike(
    difference: _Difference, signal: np.ndarray, background: np.ndarray, is_allowed: bool
) -> None:
    if (
        min(len(signal), len(background)) < 2
        or not abs(signal.mean() - background.mean()) > difference.least_shift
    ):
        return
    test = ks_2samp(signal, background, method="asymp")
    if test.statistic <= difference.warned_distance or test.pvalue > _CHANCE:
        return
    message = (
        f"Signal and background differ in their {difference.words} (Kolmogorov-Smirnov distance "
        f"{test.statistic:.2f}). A network that learns this looks better than it is. "
        f"{difference.remedy}"
    )
    least_distance = test.statistic - np.sqrt(1 / len(signal) + 1 / len(background))
    if least_distance > difference.refused_distance and not is_allowed:
        raise InputError(f"{message} Or --allow-mismatch trains all the same.")
    warnings.warn(message, MismatchWarning, stacklevel=2)
