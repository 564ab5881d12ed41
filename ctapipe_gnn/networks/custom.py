"""A base for users' own PyTorch Geometric networks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ..core.ragged import owners
from ..graphs.batch import Graphs, Nodes
from .base import Heads, Inputs, Network, Outputs, in_float32
from .locating import locate
from .ops import group_mean, max_pool, multiply

if TYPE_CHECKING:
    from torch_geometric.data import Data

_OF_IMAGES = ("image_x", "frame")


class PyGNetwork(Network):
    """Implement `embed_graphs`; pooling over the telescopes and the heads are supplied.

    A subclass takes ``(n_telescopes, tasks, **options)``.

    Parameters
    ----------
    tasks : sequence of str
    width : int
        Of the vectors that `embed_graphs` gives.
    """

    def __init__(self, tasks: Sequence[str], width: int):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2 * width, width), nn.SiLU())
        self.heads = Heads(width, tasks)
        # The features of lattice graphs are in each image's own frame, so the images must locate.
        locates = "direction" in tasks and self.graph_style == "lattice"
        self.source = nn.Linear(width, 4) if locates else None
        if locates:
            self.register_load_state_dict_pre_hook(_without_source_if_stored_so)

    def embed_graphs(self, data: Data) -> Tensor:
        """(n_graphs, width) from a batch of images.

        ``data`` has ``x``, ``pos``, ``edge_index``, ``edge_attr`` and ``batch``. Lattice graphs
        also have ``image_x`` and ``frame``, with a row for each image.
        """
        raise NotImplementedError

    def fit_normalisation(self, samples: Iterable[Graphs]) -> None:
        """Gives lazy layers their shapes."""
        with torch.no_grad():
            self.eval()(self.inputs(next(iter(samples))))
        self.train()

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        arrays = dict(
            x=nodes.x,
            pos=nodes.pos,
            edge_index=nodes.edge_index,
            edge_attr=nodes.edge_attr,
            batch=owners(nodes.node_ptr),
            **{name: per_graph[name] for name in _OF_IMAGES if name in per_graph},
        )
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        ptr = graphs.graph_ptr
        mean = group_mean(ptr, np.arange(ptr[-1]), ptr[-1], training)
        inputs = dict(graph_ptr=torch.from_numpy(ptr), event_mean=mean)
        return inputs | {name: torch.from_numpy(rows) for name, rows in graphs.per_graph.items()}

    def embed(self, inputs: Inputs) -> Tensor:
        from torch_geometric.data import Data

        names = ("x", "pos", "edge_index", "edge_attr", "batch", *_OF_IMAGES)
        return self.embed_graphs(Data(**{name: inputs[name] for name in names if name in inputs}))

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        pooled = [multiply(inputs["event_mean"], embedded), max_pool(embedded, inputs["graph_ptr"])]
        outputs = self.heads(self.body(torch.cat(pooled, dim=1)))
        if self.source is not None:
            with in_float32(embedded):
                outputs["direction"] = locate(self.source(embedded.float()), inputs)
        return outputs


def _without_source_if_stored_so(network: PyGNetwork, state: dict, prefix: str, *_: object) -> None:
    """A model of format 1 takes the direction from its head."""
    if f"{prefix}source.weight" not in state:
        network.source = None
