"""Files in lstchain's layout, made from the library's telescopes of one kind."""

import astropy.units as u
import numpy as np
import tables
from astropy.table import Table
from ctapipe.image import hillas_parameters, tailcuts_clean
from ctapipe.instrument import SubarrayDescription
from ctapipe.io import read_table
from helpers import IMAGES, SHOWERS, START, TRIGGER

from ctapipe_gnn.io.dl2 import quiet_pytables

FILTERS = tables.Filters(1, "blosc:zstd", fletcher32=True)
PARAMETERS = "/dl1/event/telescope/parameters/LST_LSTCam"
DL2 = "/dl2/event/telescope/parameters/LST_LSTCam"


def write_lstchain(source, path, tel_ids=(5,), observed=False, old=False):
    """The images of a DL1 file. Returns the row of its trigger table for each of them."""
    subarray, truth = SubarrayDescription.from_hdf(source), read_table(source, SHOWERS)
    triggered = read_table(source, TRIGGER)["tels_with_trigger"][:, np.subtract(tel_ids, 1)]
    event, column = np.nonzero(triggered)
    ids = Table(
        dict(obs_id=np.int32(truth["obs_id"][event]), event_id=np.int64(truth["event_id"][event]))
    )
    ids["tel_id"] = np.take(tel_ids, column)
    images, geometry = ids.copy(), subarray.tel[tel_ids[0]].camera.geometry
    for name in ("image", "peak_time"):
        images[name] = np.zeros((len(ids), geometry.n_pixels), np.float32)
        for tel_id in tel_ids:
            images[name][ids["tel_id"] == tel_id] = read_table(
                source, f"{IMAGES}/tel_{tel_id:03d}"
            )[name]

    parameters, nan = ids.copy(), np.full(len(ids), np.nan)
    parameters.update(dict(intensity=nan, x=nan, y=nan, r=nan))
    for row, image in zip(parameters, images["image"]):
        if (mask := tailcuts_clean(geometry, image, 7, 4)).any():
            hillas = hillas_parameters(geometry[mask], image[mask])
            row["intensity", "x", "y", "r"] = hillas.intensity, *(hillas[n].value for n in "xyr")
    parameters["alt_tel"], parameters["az_tel"], parameters["event_type"] = np.deg2rad(70), 0.0, 32
    parameters["dragon_time" if observed else "trigger_time"] = START.unix + 0.001 * event
    if not observed:
        for name, unit in dict(
            energy="TeV", alt="rad", az="rad", h_first_int="m", core_x="m", core_y="m"
        ).items():
            parameters[f"mc_{name}"] = (
                truth[f"true_{name}"].quantity.to_value(unit)[event].astype(float)
            )
        parameters["mc_type"] = truth["true_shower_primary_id"][event]

    with tables.open_file(path, "w") as file, quiet_pytables():
        (_write_old_instrument if old else SubarrayDescription.to_hdf)(subarray, file)
        put(file, PARAMETERS, parameters)
        put(file, "/dl1/event/telescope/image/LST_LSTCam", images)
        if not observed:
            runs = read_table(source, "/configuration/simulation/run")
            runs.rename_column("n_showers", "num_showers" if old else "n_showers")
            put(file, "/simulation/run_config", runs)
    return event


def put(file, path, table):
    where, _, name = path.rpartition("/")
    file.create_table(where, name, Table(table).as_array(), filters=FILTERS, createparents=True)


def _write_old_instrument(subarray, file):
    """As before lstchain 0.10, without an effective focal length. Telescope 5 is the LST."""
    where, telescope = "/configuration/instrument", subarray.tel[5]
    layout = dict(tel_id=[5, 6], camera_type=[b"LSTCam", b"MAGICCam"])
    put(file, f"{where}/subarray/layout", layout | {f"pos_{x}": [0.0, 90.0] for x in "xyz"})
    optics = dict(
        name=[b"LST"],
        mirror_area=[telescope.optics.mirror_area.value],
        num_mirror_tiles=[198],
        equivalent_focal_length=[telescope.optics.equivalent_focal_length.value],
    )
    put(file, f"{where}/telescope/optics", optics)
    put(file, f"{where}/telescope/camera/geometry_LSTCam", telescope.camera.geometry.to_table())
    put(file, f"{where}/telescope/camera/readout_LSTCam", telescope.camera.readout.to_table())


def write_monitoring(file, n_pixels, rows):
    """Pedestal tables from (seconds after `START`, number of events, outliers)."""
    flags = np.zeros((len(rows), 2, n_pixels), bool)
    for row, (*_, pixels) in zip(flags, rows):
        row[0, pixels] = True
    seconds, n_events, _ = zip(*rows)
    table = dict(
        tel_id=[5] * len(rows), sample_time=(START + seconds * u.s).unix, n_events=n_events
    )
    put(file, "/dl1/event/telescope/monitoring/pedestal", table | dict(charge_std_outliers=flags))
