"""Pictures of an event's graphs, of the pixels that drove its score, and of a training."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import torch
from astropy.table import Table
from ctapipe.containers import ArrayEventContainer
from ctapipe.instrument import SubarrayDescription
from ctapipe.visualization import CameraDisplay
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from ..core.files import PathLike
from ..errors import InputError
from ..inference.matching import layout_for
from ..model import Model
from ..scoring import as_model, event_graphs, graphs_of_event

_PATH_STEPS = 32


def plot_event_graphs(
    event: ArrayEventContainer,
    subarray: SubarrayDescription,
    model: Model | PathLike | None = None,
    architecture: str = "showernet",
    **settings: Any,
) -> Figure:
    """Each image on a ``CameraDisplay``, with its graph on top; see `event_graphs`."""
    graphs = event_graphs(event, subarray, model, architecture=architecture, **settings)
    images = {n: event.dl1.tel[n].image for n, graph in graphs.items() if graph.pixel[0] >= 0}
    figure = _figure(images)
    for tel_id, display in _displays(figure, images, subarray, "inferno", "charge / p.e."):
        geometry, graph = display.geom, graphs[tel_id]
        xy = np.column_stack([geometry.pix_x.value, geometry.pix_y.value])[graph.pixel.numpy()]
        lines = LineCollection(list(xy[graph.edge_index.T.numpy()]), colors="cyan", linewidths=0.5)
        display.axes.add_collection(lines)
        display.axes.scatter(*xy.T, s=3, color="cyan", linewidths=0)
    return figure


def pixel_importance(
    event: ArrayEventContainer, subarray: SubarrayDescription, model: Model | PathLike
) -> dict[int, np.ndarray]:
    """How much each pixel raised (+) or lowered (-) the logit of the gammaness, by telescope.

    These are integrated gradients of the node features, from the mean node of the pixel's image.
    They leave out what the network learns from the images' overall features.
    """
    model = as_model(model)
    if "particle_type" not in model.heads:
        raise InputError("The model gives no gammaness. Train it with --task particle_type.")
    layout = layout_for(model, subarray)
    network = model.network.for_scoring(torch.device("cpu"))
    graphs = graphs_of_event(event, model.builder, layout)
    if graphs is None:
        return {}
    inputs, counts = network.inputs(graphs, training=True), np.diff(graphs.nodes.node_ptr)
    means = np.add.reduceat(graphs.nodes.x, graphs.nodes.node_ptr[:-1]) / counts[:, None]
    start = torch.from_numpy(np.repeat(means, counts, axis=0)).float()
    step = (inputs["x"] - start) / _PATH_STEPS
    total = torch.zeros(len(start))
    for number in range(_PATH_STEPS):
        x = (start + (number + 0.5) * step).requires_grad_()
        [gradient] = torch.autograd.grad(network(inputs | dict(x=x))["logit"].sum(), x)
        total += (gradient * step).sum(dim=1)

    result = {}
    for index, first, count in zip(graphs.telescope, graphs.nodes.node_ptr, counts):
        if (pixels := graphs.nodes.pixel[first : first + count])[0] >= 0:
            image = result[int(layout.tel_ids[index])] = np.zeros(layout.n_pixels[index])
            image[pixels] = total[first : first + count].numpy()
    return result


def plot_pixel_importance(
    event: ArrayEventContainer, subarray: SubarrayDescription, model: Model | PathLike
) -> Figure:
    """`pixel_importance` on the cameras: red speaks for a gamma, blue against."""
    images = pixel_importance(event, subarray, model)
    figure, limit = _figure(images), max(np.abs(image).max() for image in images.values())
    for _, display in _displays(figure, images, subarray, "RdBu_r", "change of the logit"):
        display.set_limits_minmax(-limit, limit)
    return figure


def plot_training_curves(
    *trainings: Model | PathLike | Sequence[Model | PathLike] | Mapping[str, Model | PathLike],
) -> Figure:
    """The losses, the learning rate and the validation AUROC, against the epoch.

    Takes models, their files and ``.curves.ecsv`` files; or a list of them, or a dict by name.
    """
    curves = _curves(trainings)
    panels = {
        "loss": ["train_loss", "validation_loss"],
        "learning rate": ["learning_rate"],
        "AUROC": ["validation_auroc"],
    }
    known = {name for _, history in curves for name in history.colnames}
    panels = {label: names for label, names in panels.items() if names[0] in known}
    figure = plt.figure(figsize=(3.6 * len(panels), 3), layout="constrained")
    for axes, (label, names) in zip(figure.subplots(1, len(panels)), panels.items()):
        for number, (title, history) in enumerate(curves):
            for name, style in zip(names, (".--", ".-")[-len(names) :]):
                if name in history.colnames:
                    words = f"{title}: " * (len(curves) > 1) + name.replace("_", " ")
                    axes.plot(
                        history["epoch"], history[name], f"C{number % 10}{style}", label=words
                    )
            kept = history["epoch"][np.nanargmin(history["validation_loss"])]
            words = "weights kept" * (number == 0)
            axes.axvline(kept, color=f"C{number % 10}", linestyle=":", label=words)
        axes.set(xlabel="epoch", ylabel=label)
        for text in axes.legend(fontsize="small").get_texts():
            text.set_parse_math(False)
    return figure


def _curves(trainings: Sequence[Any]) -> list[tuple[str, Table]]:
    named: list[tuple[str | None, Any]] = []
    for each in trainings:
        items = each if isinstance(each, list | tuple) else [each]
        named += each.items() if isinstance(each, Mapping) else [(None, item) for item in items]
    if not named:
        raise InputError("Give a model, or a file of curves.")
    curves = []
    for number, (name, each) in enumerate(named, 1):
        path = Path(f"model {number}") if isinstance(each, Model) else Path(each)
        history = Table.read(path) if path.suffix == ".ecsv" else as_model(each).record["history"]
        curves.append((name or path.stem.removesuffix(".curves"), Table(history)))
    return curves


def _figure(images: dict[int, np.ndarray]) -> Figure:
    if not images:
        raise InputError("No image of this event survives the cleaning. Choose another event.")
    n_columns = min(len(images), 4)
    n_rows = -(-len(images) // n_columns)
    figure = plt.figure(figsize=(4 * n_columns, 3.4 * n_rows), layout="constrained")
    for number in range(len(images)):
        figure.add_subplot(n_rows, n_columns, number + 1)
    return figure


def _displays(
    figure: Figure,
    images: dict[int, np.ndarray],
    subarray: SubarrayDescription,
    colours: str,
    label: str,
) -> Iterator[tuple[int, CameraDisplay]]:
    for axes, (tel_id, image) in zip(figure.axes, images.items()):
        geometry = subarray.tel[tel_id].camera.geometry
        display = CameraDisplay(
            geometry, image, ax=axes, cmap=colours, title=f"Telescope {tel_id}", show_frame=False
        )
        display.add_colorbar(label=label, ax=axes)
        yield tel_id, display
