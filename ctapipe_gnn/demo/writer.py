"""Runs of the shower library as one ctapipe DL1 file of uncleaned images."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tables
from ctapipe.io import DataWriter

from ..core.files import PathLike, atomic_output
from ..errors import InputError
from ..io.header import provenance_kept
from .headers import HeaderSource
from .layout import CAMERAS, TELESCOPES
from .showers import Run, measure, read_run

_IMAGE_SCALE, _TIME_SCALE = 10.0, 100.0  # stored as scaled integers, as in CTAO productions

_Rows = tuple[str, dict[str, np.ndarray]]  # a table's path, and values for its columns


def write_dl1(
    runs: Iterable[PathLike],
    output: PathLike,
    *,
    events: slice = slice(None),
    nsb: float = 1.0,
    efficiency: float = 1.0,
    seed: int = 0,
) -> Path:
    """Add night-sky noise to runs of the shower library and write them as DL1 images.

    Parameters
    ----------
    runs
        ``.npz`` runs, such as those of `sample_runs`.
    output
        The file to write. One that exists is replaced once the new one is complete.
    events
        The events to keep of each run. The reuses of a shower are neighbours, so two slices
        that meet can share one shower; two runs share none.
    nsb
        The night-sky rate; 1 is dark sky.
    efficiency
        The share of the light that is kept, 0 to 1. The trigger does not follow it or ``nsb``.
    seed
        Of the noise. Equal arguments give equal images.

    Returns
    -------
    pathlib.Path
        ``output``.
    """
    if not (nsb >= 0 and 0 <= efficiency <= 1):
        raise InputError(f"Need nsb >= 0 and efficiency in 0 to 1, not {nsb} and {efficiency}.")
    paths = [Path(path) for path in runs]
    loaded = [read_run(path, events) for path in paths]
    obs_ids = [run.obs_id for run in loaded]
    if not obs_ids or len(set(obs_ids)) < len(obs_ids):
        raise InputError(f"Give one run or more, each once, not the runs {obs_ids}.")

    with atomic_output(output) as partial:
        _write_layout(paths[0], loaded, partial)
        _fill(partial, (rows for run in loaded for rows in _tables(run, nsb, efficiency, seed)))
    return Path(output)


def _write_layout(input_url: Path, runs: list[Run], output: Path) -> None:
    with provenance_kept(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "serializing objects with pickle")
        source = HeaderSource(input_url, runs)
        with DataWriter(
            source,
            output_path=output,
            write_dl1_images=True,
            write_dl1_parameters=False,
            transform_image=True,
            image_scale=_IMAGE_SCALE,
            transform_peak_time=True,
            peak_time_scale=_TIME_SCALE,
            compression_level=1,
        ) as write:
            for event in source:
                write(event)
            write.write_simulated_shower_distributions(source.simulated_shower_distributions)


def _fill(output: Path, content: Iterable[_Rows]) -> None:
    """Replace the blank rows, a run at a time: ctapipe writes a few hundred events a second."""
    blank_rows = {}
    with tables.open_file(output, "a") as file:
        for path, columns in content:
            table = file.get_node(path)
            if path not in blank_rows:
                blank_rows[path] = table[:1]
                table.truncate(0)
            rows = np.repeat(blank_rows[path], len(columns["obs_id"]))
            for name, values in columns.items():
                rows[name] = values
            table.append(rows)
        for path in blank_rows:
            if file.get_node(path).nrows == 0:  # ctapipe has no table for a silent telescope
                file.remove_node(path)


def _tables(run: Run, nsb: float, efficiency: float, seed: int) -> Iterator[_Rows]:
    events = run.events
    yield "/dl1/event/subarray/trigger", dict(_index(events), tels_with_trigger=run.triggered)
    shower = dict(
        _index(events),
        true_energy=events["energy"],
        true_alt=events["alt"],
        true_az=events["az"] % 360,
        true_core_x=events["core_x"],
        true_core_y=events["core_y"],
        true_h_first_int=events["h_first_int"],
        true_shower_primary_id=events["primary"],
    )
    yield "/simulation/event/subarray/shower", shower
    rows, columns = np.nonzero(run.triggered)
    yield "/dl1/event/telescope/trigger", dict(_index(events[rows]), tel_id=columns + 1)

    for number, (camera, light) in enumerate(run.light.items()):
        rng = np.random.default_rng([seed, run.obs_id, number])
        pe, charge, peak = measure(light, CAMERAS[camera].nsb_pe * nsb, efficiency, rng)
        for tel_id in (tel_id for tel_id, tel in TELESCOPES.items() if tel.camera == camera):
            mine, name = light.tel_ids == tel_id, f"tel_{tel_id:03d}"
            seen = events[light.event_rows[mine]]
            index = dict(_index(seen), tel_id=light.tel_ids[mine])
            image, time = np.round(charge[mine] * _IMAGE_SCALE), np.round(peak[mine] * _TIME_SCALE)
            yield f"/dl1/event/telescope/images/{name}", dict(index, image=image, peak_time=time)
            truth = dict(index, true_image=pe[mine], true_image_sum=pe[mine].sum(axis=1))
            yield f"/simulation/event/telescope/images/{name}", truth
            impact = dict(index, true_impact_distance=_impact_distance(seen, tel_id))
            yield f"/simulation/event/telescope/impact/{name}", impact


def _index(events: np.ndarray) -> dict[str, np.ndarray]:
    return dict(obs_id=events["obs_id"], event_id=events["event_id"])


def _impact_distance(events: np.ndarray, tel_id: int) -> np.ndarray:
    alt, az = np.deg2rad(events["alt"]), np.deg2rad(events["az"])
    axis = np.column_stack([np.cos(alt) * np.cos(az), -np.cos(alt) * np.sin(az), np.sin(alt)])
    core = np.column_stack([events["core_x"], events["core_y"], np.zeros(len(events))])
    telescope = np.array([TELESCOPES[tel_id].x, TELESCOPES[tel_id].y, 0.0])
    return np.linalg.norm(np.cross(telescope - core, axis), axis=1)
