"""The ragged batch of graphs that networks take."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core.compiled import kernel
from ..core.ragged import owners
from ..data.layout import LayoutArrays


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
    #: (n_nodes, 2) in the camera frame, in m; 0 for the node of a silent telescope
    pos: np.ndarray

    @property
    def edge_index(self) -> np.ndarray:
        """The edges in PyG's form: sources in the first row, targets in the second."""
        return np.stack([self.source, owners(self.edge_ptr)])

    def part(self, graphs: slice) -> Nodes:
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
            self.pos[first:last],
        )


@kernel
def positions(
    layout: LayoutArrays, telescope: np.ndarray, node_ptr: np.ndarray, pixel: np.ndarray
) -> np.ndarray:
    """`Nodes.pos`, given the ``telescope`` of each graph."""
    pos = np.zeros((len(pixel), 2), np.float32)
    for graph in range(len(telescope)):
        first = layout.first_pixel[telescope[graph]]
        for node in range(node_ptr[graph], node_ptr[graph + 1]):
            if pixel[node] >= 0:
                pos[node, 0] = layout.xy[first + pixel[node], 0]
                pos[node, 1] = layout.xy[first + pixel[node], 1]
    return pos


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

    def split(self, n_parts: int) -> list[Graphs]:
        """Consecutive events in up to so many batches, of about as many nodes each."""
        nodes_before = self.nodes.node_ptr[self.graph_ptr]
        ends = np.unique(nodes_before.searchsorted(np.linspace(0, nodes_before[-1], n_parts + 1)))
        return list(map(self._part, ends[:-1], ends[1:]))

    def _part(self, start: int, stop: int) -> Graphs:
        graphs = slice(self.graph_ptr[start], self.graph_ptr[stop])
        per_graph = {name: rows[graphs] for name, rows in self.per_graph.items()}
        if "partner" in per_graph:  # numbers of graphs, padded with -1
            per_graph["partner"] = np.maximum(per_graph["partner"] - graphs.start, -1)
        return Graphs(
            self.nodes.part(graphs),
            self.feature_names,
            self.graph_ptr[start : stop + 1] - graphs.start,
            self.telescope[graphs],
            self.sky_axes[start:stop],
            self.noise_ratio[start:stop],
            per_graph,
        )
