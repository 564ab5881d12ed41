"""From a network's outputs to the values of ctapipe's DL2 fields, in the fields' units."""

import numpy as np
from astropy.table import Table
from scipy.special import expit

from ..data.sky import pointing_axes, to_alt_az, to_vectors
from ..graphs.selection import Selection
from ..io.reader import Columns
from ..model import Model

FIELDS = {
    "particle_type": ("prediction",),
    "energy": ("energy", "energy_uncert"),
    "direction": ("alt", "az", "ang_distance_uncert", "alt_uncert", "az_uncert"),
}
#: For a round Gaussian, the radius that holds 68 % over the width along one axis.
_RADIUS_PER_SIGMA = 1.5096


def joined(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def to_fields(model: Model, outputs: Columns, sky_axes: np.ndarray) -> Columns:
    fields = {}
    if "particle_type" in model.tasks:
        fields["prediction"] = expit(outputs["logit"])
    if "energy" in model.tasks:
        error = np.exp(outputs["log_energy_error"]) * model.error_scales.get("energy", np.nan)
        fields.update(_energy(outputs["log_energy"], error))
    if "direction" in model.tasks:
        error = np.exp(outputs["log_direction_error"]) * model.error_scales.get("direction", np.nan)
        fields.update(_direction(to_vectors(sky_axes, outputs["direction"]), error))
    return fields


def _energy(log_energy: np.ndarray, log_error: np.ndarray) -> Columns:
    return dict(energy=np.exp(log_energy), energy_uncert=np.exp(log_energy) * log_error)


def _direction(vectors: np.ndarray, radius: np.ndarray) -> Columns:
    (alt, az), sigma = to_alt_az(vectors), radius / _RADIUS_PER_SIGMA
    values = (np.rad2deg(alt), np.rad2deg(az), radius, sigma, sigma / np.cos(alt))
    return dict(zip(FIELDS["direction"], values))


def scatter(fields: Columns, rows: np.ndarray, n_rows: int) -> Columns:
    """The fields at their rows, NaN elsewhere, and ``is_valid`` where all are finite."""
    values = np.array([*fields.values()], float)
    is_finite = np.isfinite(values).all(axis=0)
    table, is_valid = np.full((len(fields), n_rows), np.nan), np.zeros(n_rows, bool)
    table[:, rows[is_finite]], is_valid[rows[is_finite]] = values[:, is_finite], True
    return dict(zip(fields, table), is_valid=is_valid)


def combine_telescopes(by_image: Columns, event: np.ndarray, n_events: int) -> Columns:
    """A mono model's values for each event; ``event`` gives that of each image."""
    valid = by_image["is_valid"]
    fields = {name: values[valid] for name, values in by_image.items() if name != "is_valid"}
    events, first, member = np.unique(event[valid], return_index=True, return_inverse=True)
    if len(events) == len(member):
        return scatter(fields, events, n_events)

    def weighted_mean(values: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        total = np.add.reduceat(error**-2, first)
        return np.add.reduceat(values * error**-2, first, axis=-1) / total, total**-0.5

    combined = {}
    if "prediction" in fields:
        from ctapipe.reco import ReconstructionProperty, StereoMeanCombiner  # slow to import

        # Row numbers stand in for the ids, which a file may repeat.
        table = Table(dict(obs_id=member, event_id=member, tel_id=member))
        table["GNN_tel_prediction"], table["GNN_tel_is_valid"] = fields["prediction"], True
        combiner = StereoMeanCombiner(prefix="GNN", property=ReconstructionProperty.PARTICLE_TYPE)
        combined["prediction"] = np.asarray(combiner.predict_table(table)["GNN_prediction"])
    if "energy" in fields:
        relative = fields["energy_uncert"] / fields["energy"]
        combined.update(_energy(*weighted_mean(np.log(fields["energy"]), relative)))
    if "alt" in fields:
        vectors = pointing_axes(np.deg2rad(fields["alt"]), np.deg2rad(fields["az"]))[:, 2]
        mean, radius = weighted_mean(vectors.T, fields["ang_distance_uncert"])
        combined.update(_direction(mean.T, radius))
    return scatter(combined, events, n_events)


def combine_selections(by_image: Selection, event: np.ndarray, n_events: int) -> Columns:
    """The size, local distance and noise of events, from a mono model's selection of images."""
    bright = by_image.size > 0
    event, nearest = event[bright], np.full(n_events, np.nan)
    np.fmin.at(nearest, event, by_image.local_distance[bright])
    count, size, noise = (
        np.bincount(event, values[bright], n_events).astype(float)
        for values in (bright, by_image.size, by_image.noise)
    )
    return dict(size=size, local_distance=nearest, noise=noise / np.where(count > 0, count, np.nan))
