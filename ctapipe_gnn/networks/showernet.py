"""The default network: messages between pixels, then attention between images."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..core.ragged import owners
from ..errors import InputError
from ..graphs.batch import Graphs, Nodes
from ..graphs.features import LATTICE_NAMES, FeatureNames
from .base import Heads, Inputs, Network, Outputs, in_float32
from .dense import Dense
from .layers import (
    N_ATTENTION_HEADS,
    ImageAttention,
    ImagePooling,
    PixelConv,
    Standardise,
    feed_forward,
)
from .locating import locate
from .ops import group_mean, max_pool, multiply, sparse
from .silu import silu

#: Added to the attention's score of a partner that is not there.
_NO_PARTNER = np.float32(-1e4)
#: A shower of 1 TeV leaves roughly e**1 p.e. a square metre of mirror.
_LOG_LIGHT_AT_1_TEV = 1
#: Every so-many-th node is enough to learn the scales from.
_NODE_STRIDE = 8


class ShowerNet(Network):
    """The default network. It takes any number of telescopes, of any kinds, in any places.

    Parameters
    ----------
    n_telescopes : int
        Not used.
    tasks : sequence of str
    pixel_width, pixel_layers : int
        Of the `PixelConv` layers.
    image_width, image_layers : int
        Of the `ImageAttention` layers.
    dropout : float
    directed : bool
        Whether messages between pixels depend on their direction.
    message_width : int
        The channels that a pixel sends to its neighbours; 0 for all.
    features : FeatureNames
        The columns of the inputs.
    """

    graph_style = "lattice"
    auxiliary_tasks = ("energy", "direction")

    def __init__(
        self,
        n_telescopes: int,
        tasks: Sequence[str],
        pixel_width: int = 48,
        pixel_layers: int = 5,
        image_width: int = 128,
        image_layers: int = 2,
        dropout: float = 0.0,
        directed: bool = True,
        message_width: int = 0,
        *,
        features: FeatureNames = LATTICE_NAMES,
    ):
        super().__init__()
        if image_width % N_ATTENTION_HEADS or not image_width * pixel_width:
            raise InputError(
                f"Give widths above 0, and image_width as a multiple of {N_ATTENTION_HEADS}."
            )
        self.directed, self.features = directed, features
        self.is_divisible = not dropout
        n_node, n_image, n_pair = map(len, features)
        self.node_scale = Standardise(n_node)
        self.image_scale = Standardise(n_image)
        self.node_in = Dense(n_node, pixel_width)
        self.context = nn.Sequential(
            Dense(n_image, image_width, "silu"), Dense(image_width, pixel_width)
        )
        self.pixel_layers = nn.ModuleList(
            PixelConv(pixel_width, min(message_width or pixel_width, pixel_width))
            for _ in range(pixel_layers)
        )
        self.pooling = ImagePooling()
        self.image_in = nn.Sequential(
            Dense(ImagePooling.n_summaries * pixel_width + n_image, image_width, "silu"),
            nn.Dropout(dropout),
            Dense(image_width, image_width),
        )
        self.image_layers = nn.ModuleList(
            ImageAttention(image_width, n_pair, dropout) for _ in range(image_layers)
        )
        self.image_norm = nn.LayerNorm(image_width)
        self.event_in = Dense(2 * image_width, image_width)
        self.event_mix = feed_forward(image_width, dropout)
        self.heads = Heads(image_width, tasks)
        self.source = nn.Linear(image_width, 4) if "direction" in tasks else None

    def fit_normalisation(self, samples: Iterable[Graphs]) -> None:
        rows = [
            (graphs.nodes.x[::_NODE_STRIDE].copy(), graphs.per_graph["image_x"])
            for graphs in samples
        ]
        for scale, parts in zip((self.node_scale, self.image_scale), zip(*rows)):
            scale.fit(np.concatenate(parts))

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        n_nodes, n_graphs = len(nodes.x), len(nodes.node_ptr) - 1
        feature = dict(zip(self.features.node, nodes.x.T))
        graph, ones = owners(nodes.node_ptr), np.ones(n_nodes, np.float32)
        return dict(
            x=torch.from_numpy(nodes.x),
            image_x=torch.from_numpy(per_graph["image_x"]),
            node_ptr=torch.from_numpy(nodes.node_ptr),
            graph_of_node=sparse(np.arange(n_nodes + 1), graph, ones, n_graphs, training),
            moments=PixelConv.operator(nodes, self.directed, training),
            sums=ImagePooling.operator(
                feature["in_mask"], feature["share_of_peak"], nodes.node_ptr, training
            ),
        )

    def event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        partner, ptr = graphs.per_graph["partner"], graphs.graph_ptr
        light = self.features.image.index("log_light")
        n_graphs, listed = len(partner), partner.ravel() >= 0
        return dict(
            partner=sparse(
                np.arange(partner.size + 1), partner.ravel() * listed, listed, n_graphs, training
            ),
            pair_x=torch.from_numpy(graphs.per_graph["pair_x"]).flatten(0, 1),
            padding=torch.from_numpy((partner[..., None] < 0) * _NO_PARTNER),
            frame=torch.from_numpy(graphs.per_graph["frame"]),
            log_light=torch.from_numpy(graphs.per_graph["image_x"][:, [light]]),
            graph_ptr=torch.from_numpy(ptr),
            event_mean=group_mean(ptr, np.arange(n_graphs), n_graphs, training),
        )

    def embed(self, inputs: Inputs) -> Tensor:
        image_x = self.image_scale(inputs["image_x"])
        context = multiply(inputs["graph_of_node"], self.context(image_x))
        h = silu(self.node_in(self.node_scale(inputs["x"])) + context)
        for layer in self.pixel_layers:
            h = layer(h, inputs["moments"])
        pooled = [self.pooling(h, inputs["sums"], inputs["node_ptr"]), image_x.to(h.dtype)]
        return self.image_in(torch.cat(pooled, dim=1))

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        h = embedded.float()
        for layer in self.image_layers:
            h = layer(h, inputs["partner"], inputs["pair_x"], inputs["padding"])
        h = self.image_norm(h)
        pooled = [multiply(inputs["event_mean"], h), max_pool(h, inputs["graph_ptr"])]
        event = self.event_in(torch.cat(pooled, dim=1)).float()
        outputs = self.heads(event + self.event_mix(event), inputs.get("tasks"))
        if "log_energy" in outputs:
            light = multiply(inputs["event_mean"], inputs["log_light"])[:, 0]
            outputs["log_energy"] = outputs["log_energy"] + light - _LOG_LIGHT_AT_1_TEV
        if self.source is not None and "direction" in outputs:
            # The head's own offset has no frame to be in; the images locate the source.
            with in_float32(h):
                outputs["direction"] = locate(self.source(h), inputs)
        return outputs
