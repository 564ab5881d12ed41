"""The observed cameras against the simulated ones, from the states that DL2 files hold."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tables
from astropy.table import Table
from ctapipe.instrument import SubarrayDescription

from ..nights.baseline import reference_of
from ..nights.findings import Finding, findings, unmatched
from ..nights.state import QUANTITIES, CameraState
from ..nights.tables import Row, read_states


class Camera(NamedTuple):
    """One telescope in one observed run, or part of a run."""

    observed: Row
    path: Path
    simulated: CameraState
    #: of the simulation with this run's night imposed; None if that was not done
    matched: CameraState | None
    findings: list[Finding]

    @property
    def left(self) -> list[str]:
        """The quantities that differ from the simulation as it was scored."""
        if self.matched is None:
            return [finding.quantity for finding in self.findings]
        return unmatched(self.findings, self.observed.state, self.matched)

    def pixel_positions(self) -> np.ndarray:
        subarray = SubarrayDescription.from_hdf(self.path, focal_length_choice="EQUIVALENT")
        geometry = subarray.tel[self.observed.tel_id].camera.geometry
        return np.array([geometry.pix_x.value, geometry.pix_y.value])


def compare_cameras(
    simulated: Sequence[Path], observed: Sequence[Path], prefixes: Sequence[str]
) -> list[Camera]:
    """Each telescope once, as the first of the prefixes has measured it that has both samples."""
    cameras: dict[tuple[int, ...], Camera] = {}
    for prefix in prefixes:
        known = [row for path in simulated for row in _rows(path, prefix)]
        matched = {row[:3]: row.state for row in known if row.is_imposed}
        plain: dict[int, list[CameraState]] = {}
        for row in (row for row in known if not row.is_imposed):
            plain.setdefault(row.tel_id, []).append(row.state)
        references = {tel_id: reference_of(states) for tel_id, states in plain.items()}
        for path in observed:
            for row in (row for row in _rows(path, prefix) if row.tel_id in plain):
                if len((usual := plain[row.tel_id][0]).pixels) == len(row.state.pixels):
                    found = findings(row.state, references[row.tel_id])
                    cameras.setdefault(
                        row[:3], Camera(row, path, usual, matched.get(row[:3]), found)
                    )
    return [cameras[key] for key in sorted(cameras)]


def _rows(path: Path, prefix: str) -> list[Row]:
    with tables.open_file(str(path)) as file:
        return list(read_states(file, prefix))


def camera_figures(cameras: Sequence[Camera]) -> Table:
    """A row for each camera and quantity."""
    rows = []
    for camera in cameras:
        obs_id, first_event_id, tel_id, _, state = camera.observed
        words, left = {each.quantity: each for each in camera.findings}, camera.left
        for name in QUANTITIES:
            rows.append(
                dict(
                    obs_id=obs_id,
                    first_event_id=first_event_id,
                    tel_id=tel_id,
                    quantity=name,
                    observed=state[name],
                    observed_error=state.values[name].error,
                    simulated=camera.simulated[name],
                    matched=camera.matched[name] if camera.matched else np.nan,
                    mismatch=name in left,
                    cause=words[name].words if name in words else "",
                    remedy=words[name].remedy if name in words else "",
                )
            )
    return Table(rows)
