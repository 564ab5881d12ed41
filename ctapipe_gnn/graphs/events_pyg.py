"""An event's graphs as one PyG object, and a batch of those as the networks take it."""

from typing import Any

import numpy as np
from torch_geometric.data import Data

from ..core.ragged import owners, pointers
from .batch import Graphs, Nodes

#: The arrays with a row for each node, edge and image. All others have one for each event.
LEVELS = dict(
    n_nodes=("x", "pos", "pixel", "image"),
    n_edges=("edge_index", "edge_attr"),
    n_images=("tel_id", "image_x", "frame", "partner", "pair_x"),
)


class EventData(Data):
    """The images of one event as one graph, with no edges between them.

    In a batch, ``batch`` gives each node's event as usual, and ``image`` each node's image.
    """

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        return len(self.tel_id) if key == "image" else super().__inc__(key, value, *args, **kwargs)


def to_rows(graphs: Graphs, tel_ids: np.ndarray, n_partners: int) -> dict[str, np.ndarray]:
    """The arrays of `LEVELS`, with indices that count from their event's start, and their counts.

    Parameters
    ----------
    graphs : Graphs
    tel_ids : numpy.ndarray
        Of the layout.
    n_partners : int
        The images' partners are padded to this many.
    """
    nodes, graph_ptr = graphs.nodes, graphs.graph_ptr
    node_ptr = nodes.node_ptr[graph_ptr]
    n_edges, first_image = np.diff(nodes.edge_ptr[node_ptr]), graph_ptr[owners(graph_ptr)]
    rows = dict(
        n_nodes=np.diff(node_ptr),
        n_edges=n_edges,
        n_images=np.diff(graph_ptr),
        x=nodes.x,
        pos=nodes.pos,
        pixel=nodes.pixel.astype(np.int32),
        image=(np.arange(len(first_image)) - first_image)
        .astype(np.int32)
        .repeat(np.diff(nodes.node_ptr)),
        edge_index=(nodes.edge_index - node_ptr[:-1].repeat(n_edges)).T.astype(np.int32),
        tel_id=tel_ids[graphs.telescope],
        sky_axes=graphs.sky_axes,
        noise_ratio=graphs.noise_ratio,
    )
    if graphs.per_graph:
        partner, pair_x = graphs.per_graph["partner"], graphs.per_graph["pair_x"]
        padding = [(0, 0), (0, n_partners - partner.shape[1])]
        partner = np.where(partner < 0, -1, partner - first_image[:, None])
        rows |= graphs.per_graph | dict(
            edge_attr=nodes.edge_attr,
            partner=np.pad(partner, padding, constant_values=-1),
            pair_x=np.pad(pair_x, [*padding, (0, 0)]),
        )
    return rows


def to_graphs(batch: Data, feature_names: tuple[str, ...]) -> Graphs:
    """The inverse of `to_rows`, for one `EventData` or a batch. `Graphs.telescope` has the ids."""
    rows = {name: value.cpu().numpy() for name, value in batch.to_dict().items()}
    order = np.argsort(rows["edge_index"][1], kind="stable")
    source, target = rows["edge_index"][:, order]
    nodes = Nodes(
        rows["x"],
        rows["pixel"],
        pointers(np.bincount(rows["image"], minlength=len(rows["tel_id"]))),
        pointers(np.bincount(target, minlength=len(rows["x"]))),
        np.ascontiguousarray(source),
        rows["edge_attr"][order] if "edge_attr" in rows else np.empty((len(order), 0), np.float32),
        rows["pos"],
    )
    graph_ptr, per_graph = pointers(rows["n_images"]), {}
    if "partner" in rows:
        used = slice((rows["partner"] >= 0).sum(axis=1).max())
        partner, first_image = rows["partner"][:, used], graph_ptr[owners(graph_ptr), None]
        per_graph = {name: rows[name] for name in ("image_x", "frame")}
        per_graph["partner"] = np.where(partner < 0, -1, partner + first_image)
        per_graph["pair_x"] = np.ascontiguousarray(rows["pair_x"][:, used])
    about = rows["tel_id"], rows["sky_axes"], rows["noise_ratio"]
    return Graphs(nodes, feature_names, graph_ptr, *about, per_graph)
