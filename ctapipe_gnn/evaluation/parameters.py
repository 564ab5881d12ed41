"""Size and local distance of each event from DL1 parameters, for files without a GNN's columns."""

import astropy.units as u
import numpy as np
import tables
from ctapipe.instrument import FocalLengthKind, SubarrayDescription
from ctapipe.io import read_table

from ..errors import InputError
from ..io.alignment import events_of_rows
from .options import Options

_PARAMETERS = "/dl1/event/telescope/parameters"
_CHUNK = 100_000


def size_and_distance(
    file: tables.File, trigger: np.ndarray, options: Options
) -> dict[str, np.ndarray]:
    """The columns ``size/`` and ``local_distance/``, defined as a GNN writes its own.

    Parameters
    ----------
    file : tables.File
    trigger : numpy.ndarray
        The rows of the subarray trigger table.
    options : Options

    Returns
    -------
    dict of str to numpy.ndarray
        Empty if the file has no parameters.
    """
    nodes = file.list_nodes(_PARAMETERS, "Table") if _PARAMETERS in file else []
    if not nodes:
        return {}
    subarray = SubarrayDescription.from_hdf(
        file.filename, focal_length_choice=FocalLengthKind.EQUIVALENT
    )
    tel_ids = options.tel_ids or tuple(subarray.tel)
    if unknown := set(tel_ids) - set(subarray.tel):
        raise InputError(f"'{file.filename}' has no telescope {min(unknown)}. Check --tel-id.")
    size = np.zeros(len(trigger))
    nearest = np.full((len(trigger), min(options.min_images, len(tel_ids))), np.inf)
    for node in nodes:
        tel_id = int(node.name.removeprefix("tel_"))
        if tel_id not in tel_ids or node.nrows == 0:
            continue
        optics = subarray.tel[tel_id].optics
        focal_length = optics.effective_focal_length
        if not np.isfinite(focal_length):
            focal_length = optics.equivalent_focal_length
        images = _read_images(file, node, focal_length.to_value(u.m))
        triggered = trigger["tels_with_trigger"][:, subarray.tel_indices[tel_id]]
        name = f"{node._v_pathname} of '{file.filename}'"
        rows = events_of_rows(_ids(trigger), triggered, _ids(images), name)
        bright = images["size"] >= options.min_size_pe
        rows = rows[bright]
        size[rows] += images["size"][bright]
        nearest[rows] = np.sort(np.c_[nearest[rows], images["distance"][bright]])[:, :-1]
    return {"size/": np.where(size > 0, size, np.nan), "local_distance/": nearest[:, -1]}


def _read_images(file: tables.File, node: tables.Table, focal_m: float) -> dict[str, np.ndarray]:
    hillas = "hillas" if "hillas_r" in node.colnames else "camera_frame_hillas"
    in_camera = [(u.rad, u.m, lambda angle: angle * focal_m)]
    chunks = []
    for start in range(0, node.nrows, _CHUNK):
        table = read_table(file, node._v_pathname, start, start + _CHUNK)
        columns = [np.array(table[name]) for name in ("obs_id", "event_id", f"{hillas}_intensity")]
        chunks.append([*columns, np.array(table[f"{hillas}_r"].quantity.to_value(u.m, in_camera))])
    return dict(zip(("obs_id", "event_id", "size", "distance"), map(np.concatenate, zip(*chunks))))


def _ids(rows: np.ndarray | dict[str, np.ndarray]) -> np.ndarray:
    return np.column_stack([rows[key].astype(np.uint64) for key in ("obs_id", "event_id")])
