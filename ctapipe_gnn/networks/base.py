"""What training and scoring expect of a network."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from ..core.ragged import slices_within
from ..graphs.batch import Graphs, Nodes
from .sky_correction import SkyCorrection

Inputs = dict[str, Any]
Outputs = dict[str, Tensor]


class Network(nn.Module):
    """Two steps: a vector for each graph (`embed`), then predictions for each event (`predict`).

    The predictions, by task, are ``logit``; ``log_energy`` (natural logarithm of TeV) and
    ``log_energy_error``; ``direction`` (degrees from the pointing) and ``log_direction_error``.
    """

    #: a key of `graphs.styles.BUILDERS`
    graph_style: ClassVar[str] = "knn"
    #: learnt even if not asked for, because they help the others
    auxiliary_tasks: ClassVar[tuple[str, ...]] = ()
    #: scoring embeds this many nodes at a time, which keeps them in the CPU's cache
    nodes_per_pass: ClassVar[int] = 4096
    #: training may split a batch, since no layer mixes events or draws random numbers
    is_divisible = False
    heads: Heads

    def __init__(self) -> None:
        super().__init__()
        self.sky_correction = SkyCorrection()

    def for_scoring(self, device: torch.device) -> Self:
        """A copy if it must move: a caller's model left on a GPU would fail in a forked process."""
        is_there = self.sky_correction.knots.device == device
        return (self if is_there else deepcopy(self).to(device)).eval()

    def node_inputs(self, nodes: Nodes, per_graph: dict[str, np.ndarray], training: bool) -> Inputs:
        """The tensors for `embed`."""
        raise NotImplementedError

    def event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        """The tensors for `predict`."""
        return {}

    def embed(self, inputs: Inputs) -> Tensor:
        raise NotImplementedError

    def predict(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        raise NotImplementedError

    def fit_normalisation(self, samples: Iterable[Graphs]) -> None:
        """Learn the inputs' scales from training graphs."""

    def inputs(self, graphs: Graphs, training: bool = False) -> Inputs:
        """The tensors for `forward`, on the CPU."""
        of_nodes = self.node_inputs(graphs.nodes, graphs.per_graph, training)
        return of_nodes | self._all_event_inputs(graphs, training)

    def forward(self, inputs: Inputs) -> Outputs:
        return self._corrected(self.embed(inputs), inputs)

    def _all_event_inputs(self, graphs: Graphs, training: bool) -> Inputs:
        return dict(
            self.event_inputs(graphs, training), noise_ratio=torch.from_numpy(graphs.noise_ratio)
        )

    def _corrected(self, embedded: Tensor, inputs: Inputs) -> Outputs:
        outputs = self.predict(embedded, inputs)
        if "logit" in outputs and not self.training:
            outputs["logit"] = self.sky_correction(outputs["logit"], inputs["noise_ratio"])
        return outputs

    @torch.inference_mode()
    def infer(
        self, graphs: Graphs, in_bfloat16: bool = False, tasks: Collection[str] | None = None
    ) -> dict[str, np.ndarray]:
        """Predictions in float64, with memory bounded by the largest single image.

        Given ``tasks``, the network may leave out the others.
        """
        device = self.sky_correction.knots.device
        budget = self.nodes_per_pass * (1 if device.type == "cpu" else 64)
        embedded = []
        with torch.autocast(device.type, torch.bfloat16) if in_bfloat16 else nullcontext():
            for part in slices_within(graphs.nodes.node_ptr, budget):
                per_graph = {name: rows[part] for name, rows in graphs.per_graph.items()}
                inputs = self.node_inputs(graphs.nodes.part(part), per_graph, False)
                embedded.append(self.embed(to_device(inputs, device)))
            inputs = to_device(self._all_event_inputs(graphs, False), device)
            outputs = self._corrected(torch.cat(embedded), inputs | dict(tasks=tasks))
        return {name: values.cpu().double().numpy() for name, values in outputs.items()}


def to_device(inputs: Any, device: torch.device) -> Any:
    """Move the tensors in dictionaries and named tuples, without waiting for the device."""
    if device.type == "cpu" or inputs is None:
        return inputs
    if isinstance(inputs, dict):
        return {name: to_device(value, device) for name, value in inputs.items()}
    if isinstance(inputs, tuple):
        return type(inputs)(*(to_device(value, device) for value in inputs))
    # A copy from pageable memory would wait for the GPU's earlier work.
    return (inputs.pin_memory() if device.type == "cuda" else inputs).to(device, non_blocking=True)


def in_float32(like: Tensor) -> AbstractContextManager[Any]:
    """Suspend mixed precision on the tensor's device."""
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


class Heads(nn.ModuleDict):
    """A linear layer for each task, always in float32.

    Parameters
    ----------
    width : int
        Of the events' vectors.
    tasks : sequence of str
    """

    _OUTPUTS = {"particle_type": 2, "energy": 2, "direction": 3}

    def __init__(self, width: int, tasks: Sequence[str]):
        super().__init__({task: nn.Linear(width, self._OUTPUTS[task]) for task in tasks})

    def forward(self, event: Tensor, tasks: Collection[str] | None = None) -> Outputs:
        outputs = {}
        with in_float32(event):
            values = {task: self[task](event.float()) for task in tasks or self}
        if (classes := values.get("particle_type")) is not None:
            # The softmax over (background, signal) is the sigmoid of this difference.
            outputs["logit"] = classes[:, 1] - classes[:, 0]
        if (energy := values.get("energy")) is not None:
            outputs.update(log_energy=energy[:, 0], log_energy_error=energy[:, 1])
        if (direction := values.get("direction")) is not None:
            outputs.update(direction=direction[:, :2], log_direction_error=direction[:, 2])
        return outputs
