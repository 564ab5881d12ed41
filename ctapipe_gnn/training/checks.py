"""What a training's data must be like, and what they were like."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.stats import ks_2samp

from ..config.settings import AugmentationSettings
from ..core.ragged import owners
from ..data.events import shower_keys
from ..data.layout import Layout
from ..errors import InputError, MismatchWarning
from ..model import Conditions
from .store.dataset import Dataset, Index

#: Distributions are judged on this many events of each class at most.
SAMPLE_EVENTS = 100_000
#: The largest gap between the classes' cumulative size distributions that passes in silence.
_MAX_SIZE_GAP = 0.15


def check_classes(data: Index, tasks: Sequence[str]) -> None:
    """Refuse a training that lacks what its tasks learn from."""
    needed = {"signal": data.is_signal}
    if "particle_type" in tasks:
        needed["background"] = ~data.is_signal
    for role, members in needed.items():
        if not members.any():
            raise InputError(
                f"No usable events: no {role} shower passes the cleaning and the selection. Give "
                "more files, or check the allowed telescopes and the thresholds in TelescopeCuts."
            )
    if set(tasks) - {"particle_type"} and not has_truth(data):
        raise InputError("Energy and direction need simulated gammas as --signal.")
    if "direction" in tasks and is_point_source(data):
        raise InputError(
            "The gammas come from a point source, so the direction head would learn its place. "
            "Train the direction on diffuse gammas."
        )


def has_truth(data: Index) -> bool:
    return bool(np.isfinite(data.records["energy_tev"][data.is_signal]).any())


def is_point_source(data: Index) -> bool:
    """Whether most gamma showers share their direction with another."""
    gammas = data.records[data.is_signal]
    showers = gammas[np.unique(shower_keys(gammas), return_index=True)[1]]
    return 2 * len(np.unique(showers["alt_deg"] + 1j * showers["az_deg"])) <= len(showers)


def check_sizes(data: Index) -> None:
    """Warn if brightness alone tells the classes apart."""
    sizes = np.add.reduceat(data.images["size"], data.image_ptr[:-1])
    signal, background = sizes[data.is_signal], sizes[~data.is_signal]
    test = ks_2samp(signal, background, method="asymp")
    if test.statistic > _MAX_SIZE_GAP and test.pvalue < 1e-3:
        warnings.warn(
            f"The size distributions of the classes differ (medians {np.median(signal):.0f} p.e. "
            f"for signal and {np.median(background):.0f} for background, Kolmogorov-Smirnov "
            f"distance {test.statistic:.2f}), so the network may learn brightness instead of "
            "shape. Train on simulations with matching energy ranges and spectra.",
            MismatchWarning,
            stacklevel=2,
        )


def check_one_array(data: Dataset) -> None:
    """The published stereo networks have one slot for each telescope."""
    for name, telescopes in zip(data.names, data.telescopes_of):
        for index in np.setdiff1d(np.arange(len(data.layout)), telescopes)[:1]:
            missing = data.layout.telescopes[index]
            raise InputError(
                f"The training files hold different arrays: '{name}' has no telescope with the "
                f"camera ({missing.kind.name}), optics and place of telescope {missing.tel_id} of "
                "another file. Leave that one out with --allowed-tels, or use the default network."
            )


def check_pointing(data: Dataset) -> None:
    if data.lacks_pointing:
        raise InputError(
            "Some training images have no telescope pointing. Write the files with their "
            "pointing tables, or leave them out."
        )


def _by_class(data: Index, values: np.ndarray) -> list[np.ndarray]:
    """For each class that is there, the values of its images that survive cleaning."""
    lit, is_signal = data.images["size"] > 0, data.is_signal[owners(data.image_ptr)]
    return [values[rows] for rows in (lit & is_signal, lit & ~is_signal) if rows.any()]


def share_by_class(data: Index, flag: str) -> list[float]:
    return [float(flags.mean()) for flags in _by_class(data, data.images[flag])]


def check_conditions(data: Index, layout: Layout, whole_camera: bool) -> None:
    """The classes must not be told apart by how they were simulated or stored."""
    if np.ptp(share_by_class(data, "lacks_pixels")) > 0.5:
        raise InputError(
            "The images of one class are zeroed by data volume reduction and those of the other "
            "are not, which the network would learn. Give files that were treated alike."
        )
    noise = data.images["noise"] / (layout.usual_noise[data.images["telescope"]] + 1e-3)
    altitude = np.rad2deg(data.images["pointing"][:, 0])
    # Measured only around the image, the noise of protons is a tenth higher: their stray light.
    same_noise = 0.1 if whole_camera else 0.2
    for name, values, allowed in (
        ("pixel noise", noise, same_noise),
        ("pointing altitude", altitude, 3),
    ):
        if np.ptp([part.mean() for part in _by_class(data, values)]) > allowed:
            warnings.warn(
                f"Signal and background differ in their {name}, so the network may learn that "
                "instead of the showers. Train on files with the same conditions.",
                MismatchWarning,
                stacklevel=2,
            )


def with_noise_ranges(data: Index, layout: Layout, augmentation: AugmentationSettings) -> Layout:
    """The layout, with the noise that each kind of telescope is trained for."""
    lit = data.images["size"] > 0
    kinds, noise = layout.kind_index[data.images["telescope"][lit]], data.images["noise"][lit]
    reach = augmentation.max_noise_factor**0.5 if augmentation.share else 1.0
    ranges = []
    for kind in range(len(layout.kinds)):
        values = noise[kinds == kind] if (kinds == kind).any() else noise
        low, median, high = np.quantile(values, [0.1, 0.5, 0.9]).tolist()
        ranges.append((low, median, high * reach))
    pairs = zip(layout.telescopes, layout.kind_index)
    return Layout(tuple(replace(telescope, noise=ranges[kind]) for telescope, kind in pairs))


def describe_conditions(data: Dataset, sample: Index) -> Conditions:
    pointings = sorted([pointing.real, pointing.imag] for pointing in data.pointings)
    return Conditions(pointings, reduced=min(share_by_class(sample, "lacks_pixels")) > 0.5)
