"""The model file: safetensors with JSON metadata. Loading runs no code from it."""

import hashlib
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from .config.settings import GraphSettings
from .core.files import PathLike, atomic_output
from .data.layout import MAX_PIXELS, MAX_TELESCOPES, Layout
from .errors import InputError
from .graphs.builder import GraphBuilder
from .model import Conditions, Model
from .networks import build_network, network_class

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1_000_000_000
_KEY = "ctapipe_gnn"
_WEIGHTS = "network."


def save_model(model: Model, path: PathLike) -> None:
    """Write the model; equal models give equal bytes."""
    arrays = {
        _WEIGHTS + name: tensor.detach().cpu().contiguous().numpy()
        for name, tensor in model.network.state_dict().items()
    }
    arrays["seen_showers"] = model.seen_showers
    values = dict(
        format_version=FORMAT_VERSION,
        architecture=model.architecture,
        options=model.options,
        tasks=model.tasks,
        heads=model.heads,
        mono=model.mono,
        graph_settings=asdict(model.builder.settings),
        sigma=model.builder.sigma,
        conditions=asdict(model.conditions),
        error_scales=model.error_scales,
        record=model.record,
    )
    for name, layout in (("layout", model.layout), ("ignored", model.ignored)):
        values[name], geometry = layout.to_stored(name)
        arrays.update(geometry)
    model.checksum = values["sha256"] = _digest(values, arrays)
    with atomic_output(path) as partial:
        partial.write_bytes(safetensors.numpy.save(arrays, {_KEY: json.dumps(values)}))


def load_model(path: PathLike) -> Model:
    """Read a model written by ``ctapipe-train-gnn`` or `train`."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model file '{path}'. Check the path.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"'{path}' is larger than a model may be (1 GB). Check the path.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            values = json.loads(file.metadata()[_KEY])
            if values["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"It has format version {values['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade ctapipe_gnn."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if (checksum := values.pop("sha256")) != _digest(values, arrays):
            raise ValueError("its checksum is wrong")
        return replace(_assemble(values, arrays), checksum=checksum)
    except InputError as error:
        raise InputError(f"Cannot use the model '{path}'. {error}") from error
    except (safetensors.SafetensorError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"'{path}' is damaged or not a ctapipe_gnn model ({str(error).splitlines()[0]}). "
            "Copy it again, or train one with ctapipe-train-gnn."
        ) from error


def _assemble(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> Model:
    layout, ignored = (Layout.from_stored(n, values[n], arrays) for n in ("layout", "ignored"))
    if not 0 < len(layout) <= MAX_TELESCOPES or layout.n_pixels.max() > MAX_PIXELS:
        raise ValueError("its array is past the limits")
    if any(
        not -1 <= k.neighbours.min() <= k.neighbours.max() < len(k.pixels) for k in layout.kinds
    ):
        raise ValueError("its cameras have neighbours that they lack")
    name, mono = values["architecture"], values["mono"]
    settings = GraphSettings(**values["graph_settings"])
    with torch.random.fork_rng(devices=[]):
        network = build_network(
            name, 1 if mono else len(layout), values["heads"], values["options"]
        )
    network.load_state_dict(
        {
            key.removeprefix(_WEIGHTS): torch.from_numpy(weights)
            for key, weights in arrays.items()
            if key.startswith(_WEIGHTS)
        }
    )
    return Model(
        architecture=name,
        options=values["options"],
        tasks=tuple(values["tasks"]),
        heads=tuple(values["heads"]),
        builder=GraphBuilder(network_class(name).graph_style, mono, settings, values["sigma"]),
        layout=layout,
        ignored=ignored,
        network=network.eval(),
        conditions=Conditions(**values["conditions"]),
        error_scales=values["error_scales"],
        seen_showers=arrays["seen_showers"],
        record=values["record"],
    )


def _digest(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """A flipped bit in a weight would otherwise give wrong scores in silence."""
    digest = hashlib.sha256(json.dumps(values).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
