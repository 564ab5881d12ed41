"""Scoring files and looking at graphs from Python."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from ctapipe.containers import ArrayEventContainer
from ctapipe.instrument import SubarrayDescription

from .config.checking import APPLYING, check_name
from .config.reading import ConfigLike, shipped_config, to_config
from .config.settings import GraphSettings
from .core.files import PathLike, find_files
from .core.hardware import fork_safe
from .core.parallel import available_cores
from .data.layout import Layout
from .errors import InputError
from .graphs.batch import Graphs
from .graphs.builder import GraphBuilder
from .graphs.styles import BUILDERS
from .inference.chunks import score_chunks
from .inference.matching import layout_for
from .inference.predictions import joined
from .io.containers import containers_for
from .io.dl2 import as_table, check_prefix
from .io.instrument import layouts_of
from .io.opening import open_input
from .io.reader import Columns
from .io.streams import Stream
from .model import Model
from .model_file import load_model
from .networks import network_class
from .nights.night_file import Night
from .scorer import Scorer

if TYPE_CHECKING:
    from torch_geometric.data import Data


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


@fork_safe()
def score_file(
    model: Model | PathLike,
    path: PathLike,
    *,
    prefix: str = "GNN",
    allowed_tels: Collection[int] | None = None,
    chunk_size: int | None = None,
    device: str = "auto",
    precision: str = "float32",
    allow_mismatch: bool = False,
    night: Night | PathLike | None = None,
    monitoring: PathLike | Iterable[PathLike] = (),
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> Table:
    """Score a file into a table with one row for each array event, in the file's order.

    Parameters
    ----------
    model : Model or path
    path : path
        DL1 of ctapipe or lstchain, sim_telarray, or whatever an installed EventSource reads.
    prefix : str
        Of the columns, which are those of the DL2 tables.
    allowed_tels : collection of int, optional
        Score these telescopes, in place of those that the model picks.
    chunk_size : int, optional
        Events read at a time. It changes no score.
    device : str
        ``"auto"``, ``"cpu"`` or ``"cuda"``.
    precision : str
        ``"bfloat16"`` is faster where the hardware has it, and changes the scores a little.
    allow_mismatch : bool
        Score events outside what the model was trained for, and mark them as ``GNN_mismatch``.
    night : Night or path, optional
        From ``ctapipe-match-gnn``. Simulations are turned into that night.
    monitoring : paths, optional
        ctapipe's monitoring files: the drive log and, for raw data, the calibration.
    focal_length_choice : str, optional
        ctapipe's option, for files without an effective focal length.
    config : path or dict, optional
        For ctapipe's event source, trigger and calibration.
    """
    model = as_model(model)
    check_prefix(prefix)
    settings = to_config(config, APPLYING, focal_length_choice, find_files(monitoring))
    with open_input(path, settings, model.conditions.processing) as reader:
        scorer = Scorer(
            model, reader.subarray, allowed_tels, device, precision, allow_mismatch, night
        )
        chunks = reader.chunks(scorer.layout, chunk_size, available_cores())
        parts = score_chunks(scorer, reader, chunks, available_cores())
        by_event = joined([part.by_event for part in parts])
    table = Table()
    for container in containers_for(model.tasks).values():
        table.update(as_table(by_event, container, prefix))
    return table


def event_graphs(
    event: ArrayEventContainer,
    subarray: SubarrayDescription,
    model: Model | PathLike | None = None,
    *,
    architecture: str = "showernet",
    **settings: Any,
) -> dict[int, Data]:
    """A calibrated event's graphs as PyG objects, by telescope id, whether it is selected or not.

    With a model, they are what its network sees. Without, they are those of ``architecture``
    for all telescopes, built with the `GraphSettings` given.
    """
    from .graphs.pyg import to_data_list

    builder, layout = _builder_for(subarray, model, architecture, settings)
    graphs = graphs_of_event(event, builder, layout)
    return {} if graphs is None else {data.tel_id: data for data in to_data_list(graphs, layout)}


def graphs_of_event(
    event: ArrayEventContainer, builder: GraphBuilder, layout: Layout
) -> Graphs | None:
    """None if no image survives the cleaning."""
    stream = Stream(layout)
    inspected = builder.inspect(stream.join([stream.extract(event)]))
    lit = inspected.count_images(inspected.cleaned.size > 0) > 0
    return builder.build(inspected, lit) if lit.any() else None


@fork_safe()
def node_features(
    path: PathLike,
    model: Model | PathLike | None = None,
    max_events: int = 5000,
    allowed_tels: Collection[int] | None = None,
    config: ConfigLike = None,
) -> dict[str, np.ndarray]:
    """Each node feature over a file's first selected events, and ``"noise"`` over their images."""
    with open_input(path, to_config(config, APPLYING)) as reader:
        builder, layout = _builder_for(reader.subarray, model, "showernet", {}, allowed_tels)
        parts = list(_features(builder, (c.events for c in reader.chunks(layout)), max_events))
        if not parts:
            raise InputError("No event passes the selection. Give a file with showers.")
    return joined(parts)


def _features(builder: GraphBuilder, batches: Iterable[Any], wanted: int) -> Iterator[Columns]:
    for batch in batches:
        inspected = builder.inspect(batch)
        kept = inspected.selection.passed & (np.cumsum(inspected.selection.passed) <= wanted)
        if kept.any():
            graphs, cleaned = builder.build(inspected, kept), inspected.cleaned
            images = kept[inspected.events.event_of_image] & (cleaned.size > 0)
            x = graphs.nodes.x[graphs.nodes.pixel >= 0]
            yield dict(zip(graphs.feature_names, x.T), noise=cleaned.noise[images])
        if (wanted := wanted - kept.sum()) <= 0:
            return


def _builder_for(
    subarray: SubarrayDescription,
    model: Model | PathLike | None,
    architecture: str,
    settings: dict[str, Any],
    allowed_tels: Collection[int] | None = None,
) -> tuple[GraphBuilder, Layout]:
    if model is not None:
        model = as_model(model)
        return model.builder, layout_for(model, subarray, allowed_tels)
    layout = layouts_of(subarray, allowed_tels)[0]
    return default_builder(architecture, len(layout) == 1, settings), layout


def default_builder(architecture: str, mono: bool, settings: dict[str, Any]) -> GraphBuilder:
    """As training makes it for a network, given these options of `GraphSettings`."""
    for name in settings:
        check_name("option", name, GraphSettings.class_trait_names(config=True))
    shipped = shipped_config(architecture, mono).get("GraphSettings", {})
    return BUILDERS[network_class(architecture).graph_style](
        mono, GraphSettings(**shipped | settings)
    )
