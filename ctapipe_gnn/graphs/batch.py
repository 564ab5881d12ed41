"""The ragged batch of graphs that networks take."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core.ragged import owners


class Nodes(NamedTuple):
    """The graphs of some images, one after the other."""

    #: (n_nodes, n_features)
    x: np.ndarray
    #: of each node; -1 for the node of a silent telescope
    pixel: np.ndarray
    #: graph ``g`` has the nodes ``node_ptr[g]:node_ptr[g + 1]``
    node_ptr: np.ndarray
    #: node ``n`` gets edges from ``source[edge_ptr[n]:edge_ptr[n + 1]]``
    edge_ptr: np.ndarray
    source: np.ndarray
    #: (n_edges, n_edge_features)
    edge_attr: np.ndarray

    @property
    def edge_index(self) -> np.ndarray:
        """The edges in PyG's form: sources in the first row, targets in the second."""
        return np.stack([self.source, owners(self.edge_ptr)])

    def part(self, graphs: slice) -> "Nodes":
        """Consecutive graphs as a batch of their own."""
        node_ptr = self.node_ptr[graphs.start : graphs.stop + 1]
        if len(node_ptr) == len(self.node_ptr):
            return self
        first, last = node_ptr[0], node_ptr[-1]
        edge_ptr = self.edge_ptr[first : last + 1]
        edges = slice(edge_ptr[0], edge_ptr[-1])
        return Nodes(
            self.x[first:last],
            self.pixel[first:last],
            node_ptr - first,
            edge_ptr - edge_ptr[0],
            self.source[edges] - first,
            self.edge_attr[edges],
        )


@dataclass(frozen=True)
class Graphs:
    """The graphs of some events: one for each image, and how the images stand to each other."""

    nodes: Nodes
    feature_names: tuple[str, ...]
    #: event ``e`` has the graphs ``graph_ptr[e]:graph_ptr[e + 1]``
    graph_ptr: np.ndarray
    #: of each graph, an index into the layout
    telescope: np.ndarray
    #: (n_events, 3, 3) the axes in which directions are predicted; see `data.sky`
    sky_axes: np.ndarray
    #: of each event: the mean log of its images' noise over that of the model's training
    noise_ratio: np.ndarray
    #: arrays with a row for each graph
    per_graph: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.graph_ptr) - 1
