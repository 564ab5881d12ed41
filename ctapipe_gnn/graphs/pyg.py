"""Graphs as PyTorch Geometric objects."""

from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data

from ..data.layout import Layout
from .batch import Graphs


def to_data_list(graphs: Graphs, layout: Layout) -> list[Data]:
    """Turn a batch into PyG objects.

    Parameters
    ----------
    graphs : Graphs
    layout : Layout
        That of the events which the graphs were built from.

    Returns
    -------
    list of torch_geometric.data.Data
        One for each graph, with ``pos`` in the camera frame (m), ``pixel`` and ``tel_id``.
    """
    result = []
    for graph, index in enumerate(graphs.telescope):
        nodes, telescope = graphs.nodes.part(slice(graph, graph + 1)), layout.telescopes[index]
        fields: dict[str, Any] = dict(
            x=nodes.x,
            edge_index=nodes.edge_index,
            pos=nodes.pos,
            pixel=nodes.pixel.astype(np.int64),
        )
        if graphs.per_graph:
            fields.update({name: graphs.per_graph[name][[graph]] for name in ("image_x", "frame")})
            fields.update(edge_attr=nodes.edge_attr)
        tensors = {name: torch.tensor(values) for name, values in fields.items()}
        result.append(Data(tel_id=telescope.tel_id, **tensors))
    return result
