"""Scoring files and looking at graphs from Python."""

from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import Table
from ctapipe.containers import ArrayEventContainer
from ctapipe.instrument import SubarrayDescription
from tqdm.auto import tqdm

from .config.reading import ConfigLike, to_config
from .config.settings import GraphSettings
from .core.files import PathLike
from .core.hardware import keep_freed_memory, torch_threads
from .core.parallel import available_cores, map_ahead
from .data.layout import Layout
from .errors import InputError
from .graphs.batch import Graphs
from .graphs.builder import GraphBuilder
from .inference.predictions import Columns, joined
from .io.containers import SUBARRAY_CONTAINERS
from .io.dl2 import as_table, check_prefix
from .io.instrument import layouts_of
from .io.layouts.event_source import extract, join
from .io.opening import open_input
from .io.reader import Reader, no_events
from .model import Model
from .model_file import load_model
from .networks import network_class
from .scorer import Scorer, Scores

if TYPE_CHECKING:
    from torch_geometric.data import Data


def as_model(model: Model | PathLike) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def score_file(
    model: Model | PathLike,
    path: PathLike,
    *,
    prefix: str = "GNN",
    allowed_tels: Collection[int] | None = None,
    chunk_size: int | None = None,
    device: str = "auto",
    precision: str = "float32",
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
) -> Table:
    """Score a file into a table with one row for each array event, in the file's order.

    Parameters
    ----------
    model : Model or path
    path : path
        DL1 with images, sim_telarray, or whatever an installed EventSource reads.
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
    focal_length_choice : str, optional
        ctapipe's option, for files without an effective focal length.
    config : path or dict, optional
        For ctapipe's event source and calibration.
    """
    model = as_model(model)
    check_prefix(prefix)
    with open_input(path, to_config(config, focal_length_choice)) as reader:
        scorer = Scorer(model, reader.subarray, allowed_tels, device, precision)
        by_event = joined([part.by_event for part in score_chunks(scorer, reader, chunk_size)])
    table = Table()
    for task in model.tasks:
        table.update(as_table(by_event, SUBARRAY_CONTAINERS[task], prefix))
    return table


def score_chunks(
    scorer: Scorer, reader: Reader, chunk_size: int | None = None, n_threads: int | None = None
) -> Generator[Scores, None, None]:
    """The scores of no events, then of each chunk. Several are scored while more are read."""
    n_threads = n_threads or available_cores()
    keep_freed_memory()
    yield scorer(*no_events(scorer.layout, reader.subarray))
    chunks = reader.chunks(scorer.layout, chunk_size)
    with (
        torch_threads(1),
        reader.reading_ahead() if n_threads > 1 else nullcontext(),
        tqdm(desc=reader.path.name, total=reader.n_events, unit="ev", disable=None, delay=1) as bar,
        closing(map_ahead(lambda c: scorer(*c), chunks, n_threads * (n_threads > 1))) as results,
    ):
        for scores in results:
            scorer.monitor.update(scores.observations)
            yield scores
            bar.update(len(scores.by_event["obs_id"]))
    scorer.monitor.finish()


def event_graphs(
    event: ArrayEventContainer,
    subarray: SubarrayDescription,
    model: Model | PathLike | None = None,
    *,
    architecture: str = "tagconv",
    **settings: Any,
) -> dict[int, "Data"]:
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
    inspected = builder.inspect(join([extract(event, layout)], layout))
    lit = inspected.count_images(inspected.cleaned.size > 0) > 0
    return builder.build(inspected, lit) if lit.any() else None


def node_features(
    path: PathLike,
    model: Model | PathLike | None = None,
    max_events: int = 5000,
    allowed_tels: Collection[int] | None = None,
    config: ConfigLike = None,
) -> dict[str, np.ndarray]:
    """Each node feature over a file's first selected events, and ``"noise"`` over their images."""
    with open_input(path, to_config(config)) as reader:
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
        return model.builder, Scorer(model, subarray, allowed_tels, "cpu").layout
    style, layout = network_class(architecture).graph_style, layouts_of(subarray, allowed_tels)[0]
    published: dict[str, Any] = dict(rings=4) if style == "knn" else {}
    return GraphBuilder(style, len(layout) == 1, GraphSettings(**published | settings)), layout
