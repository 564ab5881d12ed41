"""Where lstchain keeps what, and its instrument and simulation settings in ctapipe's terms."""

from collections.abc import Collection
from typing import Any

import astropy.units as u
import numpy as np
import tables
from astropy.coordinates import EarthLocation
from astropy.table import Table
from ctapipe.containers import SimulationConfigContainer
from ctapipe.instrument import (
    CameraDescription,
    CameraGeometry,
    CameraReadout,
    OpticsDescription,
    SubarrayDescription,
    TelescopeDescription,
)

IMAGES = "/dl1/event/telescope/image/LST_LSTCam"
PARAMETERS = "/dl1/event/telescope/parameters/LST_LSTCam"
DL2 = "/dl2/event/telescope/parameters/LST_LSTCam"
RUNS, THROWN = "/simulation/run_config", "/simulation/thrown_event_distribution"
#: An attribute of the DL2 that we write.
PREFIX_ATTRIBUTE = "GNN_PREFIX"

#: The columns of the truth, by ctapipe's names for them, with their units.
TRUTH_COLUMNS = {
    "energy": ("mc_energy", u.TeV),
    "alt": ("mc_alt", u.rad),
    "az": ("mc_az", u.rad),
    "core_x": ("mc_core_x", u.m),
    "core_y": ("mc_core_y", u.m),
    "h_first_int": ("mc_h_first_int", u.m),
    "x_max": ("mc_x_max", u.g / u.cm**2),
    "shower_primary_id": ("mc_type", None),
}

_INSTRUMENT = "/configuration/instrument"
#: From ctapipe_io_lst. lstchain also takes this focal length for files that state none.
_LST1 = EarthLocation(lon=-17.89149701 * u.deg, lat=28.76152611 * u.deg, height=2199.885 * u.m)
_NOMINAL_M, _EFFECTIVE_M = 28.0, 29.30565
#: LSTCam's pixels against the axes of the camera frame, and its readout.
_PIXEL_ROTATION, _SAMPLING_RATE, _N_SAMPLES = 100.893 * u.deg, 1.024 * u.GHz, 40
#: The run's settings that lstchain stores in rad; the others have the units of ctapipe's fields.
_IN_RAD = ("prod_site_B_declination", "prod_site_B_inclination")


def read_subarray(file: tables.File, tel_ids: Collection[int]) -> SubarrayDescription:
    """The telescopes with images. A simulation lists others too, which never appear in it."""
    layout = file.get_node(f"{_INSTRUMENT}/subarray/layout")[:]
    is_current = "camera_index" in layout.dtype.names
    full = SubarrayDescription.from_hdf(file, "EQUIVALENT") if is_current else _old_subarray(file)
    tel_ids = list(tel_ids) or list(full.tel_ids[:1])
    return SubarrayDescription(
        full.name,
        tel_positions={tel_id: full.positions[tel_id] for tel_id in tel_ids},
        tel_descriptions={tel_id: full.tel[tel_id] for tel_id in tel_ids},
        reference_location=full.reference_location if full.reference_location.lat != 0 else _LST1,
    )


def _old_subarray(file: tables.File) -> SubarrayDescription:
    """The LSTs of lstchain before 0.10, whose tables today's ctapipe refuses."""
    layout, optics, pixels, pulses = (
        file.get_node(f"{_INSTRUMENT}/{name}")[:]
        for name in (
            "subarray/layout",
            "telescope/optics",
            "telescope/camera/geometry_LSTCam",
            "telescope/camera/readout_LSTCam",
        )
    )
    layout, dish = layout[layout["camera_type"] == b"LSTCam"], optics[optics["name"] == b"LST"][0]
    nominal = dish["equivalent_focal_length"]
    mirror = OpticsDescription(
        name="LST",
        size_type="LST",
        reflector_shape="PARABOLIC",
        n_mirrors=1,
        n_mirror_tiles=dish["num_mirror_tiles"],
        mirror_area=dish["mirror_area"] * u.m**2,
        equivalent_focal_length=nominal * u.m,
        effective_focal_length=(_EFFECTIVE_M if nominal == _NOMINAL_M else nominal) * u.m,
    )
    geometry = CameraGeometry(
        name="LSTCam",
        pix_id=pixels["pix_id"],
        pix_x=pixels["pix_x"] * u.m,
        pix_y=pixels["pix_y"] * u.m,
        pix_area=pixels["pix_area"] * u.m**2,
        pix_type="hexagonal",
        pix_rotation=_PIXEL_ROTATION,
    )
    shapes = np.array([pulses[name] for name in pulses.dtype.names if "shape" in name])
    step = np.diff(pulses["reference_pulse_sample_time"])[0] * u.ns
    readout = CameraReadout(
        "LSTCam", _SAMPLING_RATE, shapes, step, len(shapes), len(pixels), _N_SAMPLES
    )
    telescope = TelescopeDescription("LST", mirror, CameraDescription("LSTCam", geometry, readout))
    positions = {int(row["tel_id"]): [row[f"pos_{x}"] for x in "xyz"] * u.m for row in layout}
    return SubarrayDescription(
        "LST", positions, dict.fromkeys(positions, telescope), reference_location=_LST1
    )


def read_runs(file: tables.File) -> Table:
    """The simulation settings, as ctapipe's table of them."""
    rows = file.get_node(RUNS)[:]
    stored = {name.replace("num_showers", "n_showers"): rows[name] for name in rows.dtype.names}
    table = Table(dict(obs_id=stored["obs_id"]))
    for name, field in SimulationConfigContainer.fields.items():
        default = np.full(len(rows), getattr(field.default, "value", field.default))
        table[name] = stored.get(name, stored["obs_id"] if name == "run_number" else default)
        table[name].unit = u.rad if name in _IN_RAD else field.unit
    return table


def truth_table(parameters: np.ndarray) -> Table:
    """The ``true_`` columns of ctapipe, as far as the parameters have them."""
    table = Table()
    for name, (column, unit) in TRUTH_COLUMNS.items():
        if column in (parameters.dtype.names or ()):
            values: Any = parameters[column] * unit if unit else parameters[column]
            table[f"true_{name}"] = values.to(u.deg) if unit is u.rad else values
    return table
