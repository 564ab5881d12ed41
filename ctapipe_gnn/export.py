"""The network as ONNX, for online analysis. Cleaning and graphs stay with this package."""

import warnings

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor, nn

from .core.files import PathLike, atomic_output
from .data.events import Events, blank_records
from .errors import InputError
from .graphs.batch import Graphs
from .model import Model
from .networks.ops import Sparse

_SPARSE_PARTS = ("ptr", "column", "weight")


def onnx_inputs(model: Model, graphs: Graphs) -> dict[str, np.ndarray]:
    """What to feed the exported network for these graphs."""
    flat = {}
    for name, value in model.network.inputs(graphs).items():
        if isinstance(value, Sparse):
            flat.update({f"{name}.{part}": getattr(value, part) for part in _SPARSE_PARTS})
        else:
            flat[name] = value
    return {name: np.ascontiguousarray(tensor.numpy()) for name, tensor in flat.items()}


class _Flat(nn.Module):
    def __init__(self, network: nn.Module, names: list[str]):
        super().__init__()
        self.network, self.names = network, names

    def forward(self, tensors: list[Tensor]) -> dict[str, Tensor]:
        flat = dict(zip(self.names, tensors))
        matrices = {
            name: Sparse(*(flat[f"{name}.{part}"] for part in _SPARSE_PARTS))  # type: ignore[arg-type]
            for name in (key.removesuffix(".ptr") for key in flat if key.endswith(".ptr"))
        }
        return self.network(flat | matrices)


def export_onnx(model: Model, path: PathLike) -> None:
    """Write the network, for any numbers of nodes, images and events."""
    try:
        import onnxscript  # noqa: F401
    except ImportError as error:
        raise InputError("The export needs ONNX: install ctapipe_gnn[onnx].") from error
    arrays = onnx_inputs(model, _example(model))
    tensors = [torch.tensor(values) for values in arrays.values()]
    flat = _Flat(model.network.for_scoring(torch.device("cpu")), list(arrays)).eval()
    free = {0: torch.export.Dim.AUTO}
    # A mono model's images have one partner each; a stereo model's have any number.
    shapes = [
        free | {1: torch.export.Dim.AUTO} if name == "padding" and not model.mono else free
        for name in arrays
    ]
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            flat,
            (tensors,),
            input_names=list(arrays),
            output_names=list(flat(tensors)),
            dynamic_shapes=(shapes,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    with atomic_output(path) as partial:
        partial.write_bytes(program.model_proto.SerializeToString())


def _example(model: Model, n_events: int = 5) -> Graphs:
    """Graphs to trace the network with: a bright spot in each of a few cameras."""
    layout, rng = model.layout, np.random.default_rng(0)
    n_images = min(len(layout), 3)
    telescope, images = np.tile(np.arange(n_images), n_events), []
    for index in telescope:
        pixels = layout.telescopes[index].type.pixels
        images.append(rng.normal(size=len(pixels)))
        images[-1][cKDTree(pixels).query(pixels[len(pixels) // 2], 9)[1]] += 1000
    charge = np.concatenate(images).astype(np.float32)
    events = Events(
        layout,
        blank_records(n_events),
        np.zeros((n_events, len(layout)), bool),
        np.arange(n_events + 1) * n_images,
        telescope,
        np.ones((len(telescope), 2)),
        charge,
        rng.random(len(charge), np.float32),
    )
    inspected = model.builder.inspect(events)
    return model.builder.build(inspected, np.ones(len(inspected.events), bool))
