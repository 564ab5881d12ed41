"""A base for users' own PyTorch Geometric networks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from ..core.ragged import owners
from ..graphs.batch import Graphs, Nodes
from .base import Heads, Inputs, Network, Outputs
from .ops import group_mean, max_pool, multiply

if TYPE_CHECKING:
    from torch_geometric.data import Data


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

    def embed_graphs(self, data: "Data") -> Tensor:
        """(n_graphs, width) from ``data.x``, ``edge_index``, ``edge_attr`` and ``batch``."""
        raise NotImplementedError

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        arrays = dict(
            x=nodes.x,
            edge_index=nodes.edge_index,
            edge_attr=nodes.edge_attr,
            batch=owners(nodes.node_ptr),
        )
        return {name: torch.from_numpy(values) for name, values in arrays.items()}

    def event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        ptr = graphs.graph_ptr
        mean = group_mean(ptr, np.arange(ptr[-1]), ptr[-1], training)
        return dict(graph_ptr=torch.from_numpy(ptr), event_mean=mean)

    def embed(self, inputs: Inputs) -> Tensor:
        from torch_geometric.data import Data

        names = ("x", "edge_index", "edge_attr", "batch")
        return self.embed_graphs(Data(**{name: inputs[name] for name in names}))

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        pooled = [multiply(inputs["event_mean"], embedded), max_pool(embedded, inputs["graph_ptr"])]
        return self.heads(self.body(torch.cat(pooled, dim=1)))
