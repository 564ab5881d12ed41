"""Event types: equal shares of the gammas, by the error that the network gives their direction."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import yaml

from ..config.reading import CONFIGURATIONS
from ..core.files import PathLike, atomic_output, check_output
from ..errors import InputError
from ..evaluation.events import read_events
from ..evaluation.options import Options

MAX_TYPES = 10
#: The types are of the gammas that pass a usual cut.
_EFFICIENCY = 0.8


def write_event_types(
    gammas: list[Path], n_types: int, folder: PathLike, prefix: str = "GNN", overwrite: bool = False
) -> list[Path]:
    """A configuration for ctapipe's IRF tools for each type, the sharpest first.

    Its quality criteria go into the cuts file, from which `write_dl3` takes them.
    """
    if not 1 < n_types <= MAX_TYPES:
        raise InputError(f"Give from 2 to {MAX_TYPES} event types.")
    events = read_events(gammas, "signal", Options())
    names = f"gammaness/{prefix}", f"angle_uncert/{prefix}"
    values = np.array([events.columns.get(name, np.full(len(events), np.nan)) for name in names])
    gammaness, uncert = values[:, np.isfinite(values).all(axis=0)]
    if len(uncert) < n_types:
        raise InputError(
            f"The gammas lack scores and directions of '{prefix}'. Train for all three tasks."
        )
    uncert = uncert[gammaness >= np.quantile(gammaness, 1 - _EFFICIENCY)]
    edges = [0, *np.quantile(uncert, np.arange(1, n_types) / n_types), 180]
    text = (CONFIGURATIONS.parent / "irf" / "gnn.yaml").read_text(encoding="utf-8")
    paths = [Path(folder) / f"type_{number + 1}.yaml" for number in range(n_types)]
    for path in paths:
        check_output(path, gammas, overwrite)
    for path, (low, high) in zip(paths, pairwise(edges)):
        config, column = (
            yaml.safe_load(text.replace("GNN", prefix)),
            f"{prefix}_ang_distance_uncert",
        )
        criterion = f"(np.asarray({column}) >= {low:.5g}) & (np.asarray({column}) < {high:.5g})"
        config["DL2EventQualityQuery"]["quality_criteria"].append(["event type", criterion])
        with atomic_output(path) as partial:
            partial.write_text(yaml.safe_dump(config, sort_keys=False), encoding="utf-8")
    return paths
