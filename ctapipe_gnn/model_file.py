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
from traitlets import TraitError

from .config.settings import GraphSettings
from .core.files import PathLike, atomic_output
from .core.hardware import torch_threads
from .data.layout import MAX_PIXELS, MAX_TELESCOPES, Layout
from .errors import InputError
from .graphs.features import (
    IMAGE_FEATURES,
    LATTICE_NAMES,
    NODE_FEATURES,
    PAIR_FEATURES,
    PUBLISHED_FEATURES,
    PUBLISHED_NAMES,
    FeatureNames,
)
from .graphs.styles import BUILDERS
from .model import Conditions, Model
from .networks import build_network, network_class
from .nights.baseline import Baseline

FORMAT_VERSION = 2
MAX_FILE_BYTES = 1_000_000_000
_KEY = "ctapipe_gnn"
_WEIGHTS = "network."
_FORMAT_1_WIDTHS = 20, 62, 16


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
        graph_settings=model.builder.settings.values(),
        features=model.builder.features._asdict(),
        format_1_noise=model.builder.format_1_noise,
        sigma=model.builder.sigma,
        conditions=asdict(model.conditions),
        baseline=model.baseline and model.baseline.to_stored(),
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
        path.open("rb").close()  # safetensors reports any failure to open as a missing file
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
        if values["format_version"] == 1:
            values = _from_format_1(values)
        return replace(_assemble(values, arrays), checksum=checksum)
    except PermissionError as error:
        raise InputError(f"You have no permission to read '{path}'. Ask its owner.") from error
    except (InputError, TraitError) as error:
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
        not -1 <= k.neighbours.min() <= k.neighbours.max() < len(k.pixels) for k in layout.types
    ):
        raise ValueError("its cameras have neighbours that they lack")
    name, mono = values["architecture"], values["mono"]
    settings = GraphSettings(**values["graph_settings"])
    features = FeatureNames(**{part: tuple(names) for part, names in values["features"].items()})
    builder = BUILDERS[network_class(name).graph_style](
        mono, settings, features, values["sigma"], values["format_1_noise"]
    )
    known = (*NODE_FEATURES, *IMAGE_FEATURES, *PAIR_FEATURES, *PUBLISHED_FEATURES)
    if unknown := set(sum(features, ())) - {feature.name for feature in known}:
        raise InputError(f"It uses the feature '{min(unknown)}'. Upgrade ctapipe_gnn.")
    weights = {
        key.removeprefix(_WEIGHTS): torch.from_numpy(array)
        for key, array in arrays.items()
        if key.startswith(_WEIGHTS)
    }
    with torch.random.fork_rng(devices=[]), torch_threads(1):
        n_slots = 1 if mono else len(layout)
        network = build_network(name, n_slots, values["heads"], values["options"], features)
        network.load_state_dict(weights)
    return Model(
        architecture=name,
        options=values["options"],
        tasks=tuple(values["tasks"]),
        heads=tuple(values["heads"]),
        builder=builder,
        layout=layout,
        ignored=ignored,
        network=network.eval(),
        conditions=Conditions(**values["conditions"]),
        baseline=values["baseline"] and Baseline.from_stored(values["baseline"]),
        error_scales=values["error_scales"],
        seen_showers=arrays["seen_showers"],
        record=values["record"],
    )


def _from_format_1(values: dict[str, Any]) -> dict[str, Any]:
    features = PUBLISHED_NAMES
    if network_class(values["architecture"]).graph_style == "lattice":
        # New features are appended, so those of format 1 come first.
        node, image, pair = (names[:n] for names, n in zip(LATTICE_NAMES, _FORMAT_1_WIDTHS))
        node = tuple(name.replace("darkest_neighbour", "dead_neighbours") for name in node)
        features = FeatureNames(node, image, pair)
    for optics in values["layout"]["kinds"]:
        is_stated = optics["focal_length"] != optics["nominal_focal_length"]
        optics["knows_effective_focal_length"] = is_stated
    old = values["conditions"]
    conditions = dict(pointings=old["pointings"], blank_share=None if old["reduced"] else 0.0)
    added = dict(features=features._asdict(), format_1_noise=True, baseline=None)
    return values | added | dict(conditions=conditions)


def _digest(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> str:
    """A flipped bit in a weight would otherwise give wrong scores in silence."""
    digest = hashlib.sha256(json.dumps(values).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
