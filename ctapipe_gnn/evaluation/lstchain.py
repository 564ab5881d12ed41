"""lstchain's DL2, or its DL1 parameters, as the report's table of events."""

import numpy as np
import tables
from astropy.table import Table

from ..io.dl2 import MODEL_ATTRIBUTE
from ..io.layouts.lstchain import content
from ..io.reader import is_shower
from ..io.rows import Rows

#: Our columns with lstchain's, and the factor between them.
_DEG = np.rad2deg(1)
_COMMON = dict(pointing_alt=("alt_tel", _DEG), pointing_az=("az_tel", _DEG))
_RECONSTRUCTED = dict(
    gammaness=("gammaness", 1),
    energy=("reco_energy", 1),
    alt=("reco_alt", _DEG),
    az=("reco_az", _DEG),
)
#: Those that ctapipe-apply-gnn adds under its prefix.
_OURS = dict(
    energy_uncert="energy_uncert",
    angle_uncert="ang_distance_uncert",
    **{name: name for name in ("trained_on", "size", "local_distance", "noise")},
)


def read_lstchain(file: tables.File, with_truth: bool) -> Table:
    """A row for each image, as `events.read_events` describes it. lstchain's own is "lstchain"."""
    node = file.get_node(content.DL2 if content.DL2 in file else content.PARAMETERS)
    prefix = str(getattr(node.attrs, content.PREFIX_ATTRIBUTE, "lstchain"))
    sources = _COMMON | {f"{name}/{prefix}": column for name, column in _RECONSTRUCTED.items()}
    sources |= {"size/": ("intensity", 1), "local_distance/": ("r", 1)}
    sources |= {f"{name}/{prefix}": (f"{prefix}_{column}", 1) for name, column in _OURS.items()}
    columns = [column for column, _ in (*sources.values(), *content.TRUTH_COLUMNS.values())]
    rows = Rows(node).columns(["obs_id", "event_type", *columns])
    names = rows.dtype.names or ()
    if "event_type" in names:
        rows = rows[is_shower(rows["event_type"])]
    events = Table(
        dict(obs_id=rows["obs_id"].astype(np.uint64), multiplicity=np.ones(len(rows), int))
    )
    for name, (column, factor) in sources.items():
        if column in names:
            events[name] = rows[column] if factor == 1 else rows[column] * factor
    if with_truth and "mc_energy" in names:
        for name, column in content.truth_table(rows).columns.items():
            events[name.replace("true_shower_primary_id", "primary")] = np.asarray(column)
    if checksum := getattr(node.attrs, MODEL_ATTRIBUTE, ""):
        events.meta["models"] = {prefix: str(checksum)}
    return events
