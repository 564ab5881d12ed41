"""The library's array and its runs' headers, as ctapipe describes them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import astropy.units as u
import numpy as np
from astropy.coordinates import EarthLocation
from astropy.time import Time
from ctapipe import containers as c
from ctapipe.coordinates import CameraFrame
from ctapipe.instrument import (
    CameraDescription,
    CameraGeometry,
    CameraReadout,
    OpticsDescription,
    SubarrayDescription,
    TelescopeDescription,
)
from ctapipe.io import DataLevel, EventSource

from . import layout, showers

_START = Time("2020-01-01T22:00:00", scale="tai")
_PRODUCER = "shower library"
_ALTITUDE, _AZIMUTH = layout.ALTITUDE_DEG * u.deg, layout.AZIMUTH_DEG * u.deg
_DISHES = {
    "HESS-I": dict(size_type="MST", n_mirror_tiles=382, reflector_shape="DAVIES_COTTON"),
    "HESS-II": dict(size_type="LST", n_mirror_tiles=875, reflector_shape="PARABOLIC"),
}


@cache
def library_subarray() -> SubarrayDescription:
    """The five telescopes of the shower library."""
    kinds = {camera: _telescope(camera) for camera in layout.CAMERAS}
    telescopes = layout.TELESCOPES.items()
    return SubarrayDescription(
        "HESS-like",
        tel_positions={tel_id: [tel.x, tel.y, 0.0] * u.m for tel_id, tel in telescopes},
        tel_descriptions={tel_id: kinds[tel.camera] for tel_id, tel in telescopes},
        reference_location=EarthLocation(
            lon=16.5 * u.deg, lat=-23.272 * u.deg, height=layout.SITE_HEIGHT_M * u.m
        ),
    )


def _telescope(name: str) -> TelescopeDescription:
    x, y = layout.pixel_positions(name).T
    focal_length = layout.CAMERAS[name].focal_length * u.m
    geometry = CameraGeometry(
        name=name,
        pix_id=np.arange(len(x)),
        pix_x=x * u.m,
        pix_y=y * u.m,
        pix_area=np.full(len(x), layout.PITCH * layout.ROW) * u.m**2,
        pix_type="hexagonal",
        pix_rotation=0 * u.deg,
        frame=CameraFrame(focal_length=focal_length),
    )
    pulse = np.exp(-0.5 * ((np.arange(20.0) - 10) / 1.5) ** 2)[None]
    readout = CameraReadout(name, 1 * u.GHz, pulse, 1 * u.ns, 1, len(x), 16)
    optics = OpticsDescription(
        name=name,
        n_mirrors=1,
        equivalent_focal_length=focal_length,
        effective_focal_length=focal_length,
        mirror_area=layout.CAMERAS[name].mirror_area * u.m**2,
        **_DISHES[name],
    )
    return TelescopeDescription(name, optics, CameraDescription(name, geometry, readout))


class HeaderSource(EventSource):
    """The runs' headers and one blank event each, from which ctapipe lays out a file."""

    is_simulation = True
    datalevels = (DataLevel.DL1_IMAGES,)

    def __init__(self, input_url: Path, runs: list[showers.Run], **kwargs: Any) -> None:
        super().__init__(input_url=input_url, **kwargs)
        self._runs = {run.obs_id: run for run in runs}

    @staticmethod
    def is_compatible(file_path: Path) -> bool:
        return False  # ctapipe must never choose it for a user's file

    @property
    def subarray(self) -> SubarrayDescription:
        return library_subarray()

    @property
    def observation_blocks(self) -> dict[int, c.ObservationBlockContainer]:
        return {
            obs_id: c.ObservationBlockContainer(
                obs_id=np.uint64(obs_id),
                sb_id=np.uint64(obs_id),
                producer_id=_PRODUCER,
                subarray_pointing_lat=_ALTITUDE,
                subarray_pointing_lon=_AZIMUTH,
                subarray_pointing_frame=c.CoordinateFrameType.ALTAZ,
                actual_start_time=_START,
            )
            for obs_id in self._runs
        }

    @property
    def scheduling_blocks(self) -> dict[int, c.SchedulingBlockContainer]:
        return {
            obs_id: c.SchedulingBlockContainer(
                sb_id=np.uint64(obs_id), producer_id=_PRODUCER, pointing_mode=c.PointingMode.DRIFT
            )
            for obs_id in self._runs
        }

    @property
    def simulation_config(self) -> dict[int, c.SimulationConfigContainer]:
        return {obs_id: _simulation_config(run) for obs_id, run in self._runs.items()}

    @property
    def simulated_shower_distributions(self) -> dict[int, c.SimulatedShowerDistribution]:
        """The thrown showers of each run, as one bin."""
        return {
            obs_id: c.SimulatedShowerDistribution(
                obs_id=np.uint64(obs_id),
                hist_id=6,
                n_entries=config.n_showers * config.shower_reuse,
                bins_energy=u.Quantity([config.energy_range_min, config.energy_range_max]),
                bins_core_dist=[0.0, showers.SCATTER_M] * u.m,
                histogram=np.full((1, 1), float(config.n_showers * config.shower_reuse)),
            )
            for obs_id, config in self.simulation_config.items()
        }

    def _generator(self) -> Iterator[c.ArrayEventContainer]:
        for obs_id in self._runs:
            event = c.ArrayEventContainer(simulation=c.SimulatedEventContainer())
            event.index.obs_id = np.uint64(obs_id)
            event.trigger.time = _START
            event.trigger.event_type = c.EventType.SUBARRAY
            event.trigger.tels_with_trigger = self.subarray.tel_ids
            event.simulation.shower = c.SimulatedShowerContainer()
            for tel_id, telescope in self.subarray.tel.items():
                blank = np.zeros(telescope.camera.geometry.n_pixels, np.float32)
                event.trigger.tel[tel_id] = c.TelescopeTriggerContainer(time=_START)
                event.monitoring.tel[tel_id].pointing.altitude = _ALTITUDE.to(u.rad)
                event.monitoring.tel[tel_id].pointing.azimuth = _AZIMUTH.to(u.rad)
                event.dl1.tel[tel_id] = c.DL1CameraContainer(
                    image=blank, peak_time=blank, is_valid=True
                )
                event.simulation.tel[tel_id] = c.SimulatedCameraContainer(
                    true_image=blank.astype(np.int32),
                    impact=c.TelescopeImpactParameterContainer(prefix="true_impact"),
                )
            yield event


def _simulation_config(run: showers.Run) -> c.SimulationConfigContainer:
    low, high = showers.ENERGY_RANGE_TEV[run.events["primary"][0]]
    return c.SimulationConfigContainer(
        run_number=np.int32(run.obs_id),
        corsika_version=7700,
        spectral_index=showers.SPECTRAL_INDEX,
        energy_range_min=low * u.TeV,
        energy_range_max=high * u.TeV,
        n_showers=run.n_showers,
        shower_reuse=showers.REUSE,
        diffuse=1,
        prod_site_alt=layout.SITE_HEIGHT_M * u.m,
        min_viewcone_radius=0 * u.deg,
        max_viewcone_radius=showers.CONE_DEG * u.deg,
        min_scatter_range=0 * u.m,
        max_scatter_range=showers.SCATTER_M * u.m,
        min_alt=_ALTITUDE,
        max_alt=_ALTITUDE,
        min_az=_AZIMUTH,
        max_az=_AZIMUTH,
    )
