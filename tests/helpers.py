"""Editing files as faults do, running tools, and comparing scores."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import tables
from astropy.time import Time
from ctapipe.instrument import CameraDescription, SubarrayDescription, TelescopeDescription
from ctapipe.io import TableLoader, read_table, write_table

import ctapipe_gnn
from ctapipe_gnn.io.dl2 import quiet_pytables

STEREO = [1, 2, 3, 4]
SMALL = dict(
    network_options=dict(
        pixel_width=16, message_width=8, pixel_layers=2, image_width=32, image_layers=1
    ),
    batch_size=64,
    max_epochs=2,
    validation_share=0.15,
    test_share=0.15,
)
QUICK = ["--max-epochs=1", "--GNNTrainer.network_options=pixel_width=8"]
TRIGGER = "/dl1/event/subarray/trigger"
IMAGES = "/dl1/event/telescope/images"
SHOWERS = "/simulation/event/subarray/shower"
BLOCKS = "/configuration/observation/observation_block"
FIXED_POINTING = "/configuration/telescope/pointing"
START = Time("2020-01-01T22:00:00", scale="tai")
SCORES = "/dl2/event/subarray/particle_type/GNN"


@contextmanager
def edited(source, name="edited.dl1.h5"):
    """A copy in the working folder, open for writing; its path is ``file.filename``."""
    shutil.copyfile(source, name)
    with tables.open_file(str(Path(name).absolute()), "a") as file, quiet_pytables():
        yield file


def event_tables(file):
    return [table for table in file.walk_nodes("/", "Table") if "event_id" in table.colnames]


def rewrite(table, change):
    """Replace a table's rows by ``change(rows)``."""
    rows = change(table[:])
    table.truncate(0)
    if len(rows):
        table.append(rows)


def fill(table, column, value):
    table.modify_column(column=np.full(table.nrows, value), colname=column)


def change_images(file, change):
    """Store the images as plain floats, after ``change(table, tel_id)``."""
    for name in list(file.get_node(IMAGES)._v_children):
        table = read_table(file, f"{IMAGES}/{name}")
        for column in ("image", "peak_time"):
            table[column] = np.array(table[column], np.float32)
        change(table, int(name[-3:]))
        write_table(table, file, f"{IMAGES}/{name}", overwrite=True)


def change_subarray(file, geometry=None, optics=None, ids=None, position=None):
    """Apply functions to each geometry, optics and position, and a mapping to the ids."""
    old = SubarrayDescription.from_hdf(file)
    made = {}
    for tel in old.tel.values():
        if tel.name not in made:
            changed = geometry(tel.camera.geometry) if geometry else tel.camera.geometry
            tel.camera.readout.name = changed.name
            camera = CameraDescription(changed.name, changed, tel.camera.readout)
            made[tel.name] = TelescopeDescription(
                tel.name, optics(tel.optics) if optics else tel.optics, camera
            )
    ids = ids or {tel_id: tel_id for tel_id in old.tel}
    order = sorted(ids, key=ids.get)
    new = SubarrayDescription(
        old.name,
        tel_positions={ids[n]: (position or (lambda p: p))(old.positions[n]) for n in order},
        tel_descriptions={ids[n]: made[old.tel[n].name] for n in order},
        reference_location=old.reference_location,
    )
    file.remove_node("/configuration/instrument", recursive=True)
    new.to_hdf(file)
    trigger = read_table(file, TRIGGER)
    trigger["tels_with_trigger"] = trigger["tels_with_trigger"][:, old.tel_ids_to_indices(order)]
    write_table(trigger, file, TRIGGER, overwrite=True)
    moved = [t for t in file.walk_nodes("/", "Table") if t.name.startswith("tel_")]
    for table in moved:
        table.rename(f"old_{table.name[-3:]}")
    for table in moved:
        if (tel_id := int(table.name[-3:])) in ids:
            table.rename(f"tel_{ids[tel_id]:03d}")
        else:
            table.remove()


def switch_off(source, tel_id, is_off):
    trigger = read_table(source, TRIGGER)
    gone = set(trigger["obs_id", "event_id"][is_off].as_array().tolist())
    with edited(source) as file:
        triggered = np.array(trigger["tels_with_trigger"])
        triggered[is_off, tel_id - 1] = False
        file.get_node(TRIGGER).modify_column(column=triggered, colname="tels_with_trigger")
        for table in list(file.walk_nodes("/", "Table")):
            if {"tel_id", "event_id"} <= set(table.colnames):
                keys = table[:][["obs_id", "event_id"]].tolist()
                lost = np.array([key in gone for key in keys]) & (table.col("tel_id") == tel_id)
                rewrite(table, lambda rows, lost=lost: rows[~lost])
    return file.filename


def train(*files, **options):
    return ctapipe_gnn.train(*files, **SMALL | options)


def without_pointing(source, name):
    with edited(source, name) as file:
        file.remove_node(FIXED_POINTING, recursive=True)
        fill(file.get_node(BLOCKS), "subarray_pointing_lat", np.nan)
    return file.filename


def set_times(file, seconds):
    """Event i happens ``seconds[i]`` after `START`."""
    trigger, own = (read_table(file, path) for path in (TRIGGER, "/dl1/event/telescope/trigger"))
    trigger["time"][:] = START + np.asarray(seconds) * u.s
    own["time"][:] = trigger["time"][np.nonzero(trigger["tels_with_trigger"])[0]]
    trigger["time"].info.meta = own["time"].info.meta = dict(NAME="time")
    write_table(trigger, file, TRIGGER, overwrite=True)
    write_table(own, file, "/dl1/event/telescope/trigger", overwrite=True)


def make_observed(file):
    for group in ("/simulation", "/configuration/simulation", "/configuration/telescope"):
        file.remove_node(group, recursive=True)


def stage_arguments(model, source, output):
    return [
        f"--input={source}",
        f"--output={output}",
        "--write-showers",
        "--reconstructor=HillasReconstructor",
        "--reconstructor=GNNReconstructor",
        f"--GNNReconstructor.load_path={model}",
    ]


def subarray_events(path):
    with TableLoader(path) as loader:
        return loader.read_subarray_events()


def assert_same_scores(found, expected, tolerance=1e-4):
    """Validity, gammaness and, where both have them, energy and direction."""
    assert np.array_equal(found["GNN_is_valid"], expected["GNN_is_valid"])
    assert np.any(expected["GNN_is_valid"])
    for name in ("GNN_prediction", "GNN_energy", "GNN_alt"):
        if name in expected.colnames and name in found.colnames:
            relative = 10 * tolerance * (name == "GNN_energy")
            np.testing.assert_allclose(found[name], expected[name], rtol=relative, atol=tolerance)


def run_command(tool, *arguments):
    """The exit code of a tool, run as from the command line."""
    with pytest.raises(SystemExit) as stop:
        tool().run([str(argument) for argument in arguments])
    return stop.value.code


def assert_refused(capsys, code, *words, code_is=1):
    """One message with these words, no traceback, and 1 for the input or 2 for the options."""
    message = capsys.readouterr().err
    assert code == code_is, message
    assert "Traceback" not in message
    for word in words:
        assert message.count(word) >= 1, message
    assert not list(Path().rglob("*.partial"))
