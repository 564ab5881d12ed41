"""Every input of the networks, with its name, unit and meaning.

Kernels fill them by name. A model stores the names that it uses, so a feature can be added here
without harm to stored models; one that a released model may use must keep its meaning.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Feature(NamedTuple):
    """``unit`` is that of the quantity before a root, a logarithm or `shapes.squash` tames it."""

    name: str
    unit: str
    meaning: str
    #: False for a feature that only stored models use
    is_default: bool = True


def _table(*rows: tuple) -> tuple[Feature, ...]:
    return tuple(Feature(*row) for row in rows)


NODE_FEATURES = _table(
    ("log_charge", "p.e.", "log of the charge plus 1"),
    ("in_mask", "", "1 in the tailcuts mask"),
    ("share_of_peak", "", "charge over that of the image's brightest pixel"),
    ("along", "0.2 deg", "place along the image's axis, from its centre of gravity"),
    ("across", "0.1 deg", "place across the axis"),
    ("off_axis", "0.1 deg", "distance from the axis"),
    ("along_in_lengths", "", "place along the axis, over the image's length"),
    ("across_in_widths", "", "place across the axis, over the image's width"),
    ("ring", "", "steps from the mask, up to 5"),
    ("neighbour_charge", "p.e.", "fourth root of the neighbours' summed charge"),
    ("on_border", "", "1 at the camera's edge"),
    ("support", "noise", "fourth root of the light of neighbours of like time"),
    ("time", "ns", "peak time after the image's mean"),
    ("time_residual", "0.5 ns", "peak time after that of the image's time gradient"),
    ("in_time", "", "1 on the time gradient, falling to 0"),
    ("darkest_neighbour", "noise", "lowest charge among the neighbours, which shows dead pixels"),
    ("from_source", "0.5 deg", "distance from the stereo fit's source, along the shower"),
    ("off_shower_axis", "0.1 deg", "distance from the fit's shower axis"),
    ("inverse_height", "0.5 deg / 100 m", "from_source over the impact distance"),
    ("lateral_distance", "10 m", "distance from the shower axis at which the light set out"),
    ("dead_neighbours", "", "neighbours whose charge is exactly 0", False),
)

#: The pixels outside the mask, by their ring.
HALO_BANDS = ("ring_1", "ring_2", "outer_rings", "beyond_rings")
#: Silent telescopes are summed into bands of distance around these multiples of `BAND_WIDTH_M`.
N_DISTANCE_BANDS, BAND_WIDTH_M = 6, 70

SHAPE_FEATURES = _table(
    ("log_light", "p.e. / m2", "log of the size over the mirror area"),
    ("log_size", "p.e.", "log of the charge in the mask"),
    ("log_n_pixels", "", "log of the pixels in the mask"),
    ("log_length", "deg", "log of the spread along the axis"),
    ("log_width", "deg", "log of the spread across the axis"),
    ("skewness", "", "along the axis, which points away from the source"),
    ("leakage", "", "root of the share of the size at the camera's edge"),
    ("log_concentration", "", "log of the brightest pixel's share of the size"),
    ("time_slope", "ns / deg", "time gradient along the axis"),
    ("log_time_spread", "ns", "log of the spread around that gradient"),
    ("cog_along", "camera radii", "centre of gravity from the camera's centre, along the axis"),
    ("cog_across", "camera radii", "the same across the axis"),
    ("cog_distance", "camera radii", "its distance from the camera's centre"),
    ("log_noise", "p.e.", "log of the pixel noise"),
    ("source_along", "deg", "the stereo fit's source from the centre of gravity, along the axis"),
    ("source_across", "0.1 deg", "the same across the axis"),
    ("core_along", "100 m", "the fit's core from the telescope, along the axis"),
    ("core_across", "10 m", "the same across the axis"),
    ("log_impact", "100 m", "log of the distance to that core"),
    ("inverse_height", "deg / 100 m", "distance to the source over that to the core"),
    ("log_multiplicity", "", "log of the event's images"),
    ("log_mirror_area", "m2", "log of the mirror area"),
    ("log_pixel_size", "deg", "log of the distance between pixels"),
    ("log_camera_radius", "deg", "log of the camera's radius"),
    ("cos_zenith", "", "cosine of the pointing's zenith angle"),
    ("lacks_times", "", "1 if the image has no peak times"),
)
HALO_FEATURES = tuple(
    Feature(f"{name}_{band}", "noise", f"{meaning}, in the band {band}")
    for name, meaning in (
        ("halo_significance", "summed charge over the root of the number of pixels"),
        ("halo_in_time", "mean light of pixels that stand out and follow the time gradient"),
        ("halo_light", "mean light of pixels that stand out"),
    )
    for band in HALO_BANDS
)
SILENT_FEATURES = tuple(
    Feature(f"{name}_{band * BAND_WIDTH_M}m", "", meaning.format(band * BAND_WIDTH_M))
    for band in range(N_DISTANCE_BANDS)
    for name, meaning in (
        ("silent", "cube root of the silent telescopes about {} m from this one"),
        ("silent_along", "the same at {} m, weighted by their direction along the axis"),
        ("silent_across", "the same at {} m, weighted by their direction across the axis"),
        ("silent_near_core", "cube root of the silent telescopes about {} m from the core"),
    )
)
#: Measured on the run, and 0 within the training's conditions.
NIGHT_FEATURES = _table(
    ("blur", "", "share of the light that lands in a neighbouring pixel, beyond the training's"),
    ("afterpulses", "0.001", "root of the share of pixels with a further afterpulse"),
)
IMAGE_FEATURES = SHAPE_FEATURES + HALO_FEATURES + SILENT_FEATURES + NIGHT_FEATURES

PAIR_FEATURES = _table(
    ("is_other", "", "1 for another image, 0 for the image itself"),
    ("baseline_along", "100 m", "the other telescope from this one, along this image's axis"),
    ("baseline_across", "100 m", "the same across the axis"),
    ("baseline", "100 m", "its distance"),
    ("shift_along", "deg", "the other centre of gravity from this one, along the axis"),
    ("shift_across", "deg", "the same across the axis"),
    ("axes_cosine", "", "cosine of the angle between the two axes"),
    ("axes_sine", "", "its sine"),
    ("stereo_angle", "", "the absolute value of that sine"),
    ("sky_crossing", "deg", "where the axes cross in the sky, along this one"),
    ("other_sky_crossing", "deg", "the same along the other axis"),
    ("ground_crossing", "100 m", "where the axes cross on the ground, along this one"),
    ("other_ground_crossing", "100 m", "the same along the other axis"),
    ("parallax_along", "deg / 300 m", "shift along the baseline, over its length"),
    ("parallax_across", "deg / 500 m", "shift across the baseline, over its length"),
    ("log_size_ratio", "", "log of the other size over this one"),
)

PUBLISHED_FEATURES = _table(
    ("x", "m", "position in the camera frame"),
    ("y", "m", "position in the camera frame"),
    ("s", "p.e.", "log10 of the charge plus 1, over its spread in training"),
)


class FeatureNames(NamedTuple):
    """The columns of a model's inputs."""

    node: tuple[str, ...]
    image: tuple[str, ...] = ()
    pair: tuple[str, ...] = ()


def names_of(features: Sequence[Feature]) -> tuple[str, ...]:
    """The names that a new model uses."""
    return tuple(feature.name for feature in features if feature.is_default)


def record_of(features: Sequence[Feature]) -> np.dtype:
    """A row in which a kernel sets these features by name."""
    return np.dtype([(feature.name, "f4") for feature in features])


def columns(rows: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The named fields of `record_of` rows, along a new last axis."""
    known = rows.dtype.names or ()
    matrix = rows.view(np.float32).reshape(*rows.shape, len(known))
    if known[: len(names)] == tuple(names):
        return np.ascontiguousarray(matrix[..., : len(names)])
    return matrix.take([known.index(name) for name in names], axis=-1)


LATTICE_NAMES = FeatureNames(*map(names_of, (NODE_FEATURES, IMAGE_FEATURES, PAIR_FEATURES)))
PUBLISHED_NAMES = FeatureNames(names_of(PUBLISHED_FEATURES))
