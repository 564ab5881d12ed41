"""Pictures of an event's graphs, of the pixels that drove its score, and of a training."""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import torch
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
) -> Figure:
    """Each image on a ``CameraDisplay``, with its graph on top; see `event_graphs`."""
    graphs = event_graphs(event, subarray, model, architecture=architecture)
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
    model.network.eval().cpu()
    graphs = graphs_of_event(event, model.builder, layout)
    if graphs is None:
        return {}
    inputs, counts = model.network.inputs(graphs, training=True), np.diff(graphs.nodes.node_ptr)
    means = np.add.reduceat(graphs.nodes.x, graphs.nodes.node_ptr[:-1]) / counts[:, None]
    start = torch.from_numpy(np.repeat(means, counts, axis=0)).float()
    step = (inputs["x"] - start) / _PATH_STEPS
    total = torch.zeros(len(start))
    for number in range(_PATH_STEPS):
        x = (start + (number + 0.5) * step).requires_grad_()
        [gradient] = torch.autograd.grad(model.network(inputs | dict(x=x))["logit"].sum(), x)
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


def plot_training_curves(model: Model | PathLike) -> Figure:
    """The losses, the learning rate and the validation AUROC, against the epoch."""
    record = as_model(model).record
    panels = {
        "loss": ["train_loss", "validation_loss"],
        "learning rate": ["learning_rate"],
        "AUROC": ["validation_auroc"],
    }
    panels = {label: names for label, names in panels.items() if names[0] in record["history"][0]}
    figure = plt.figure(figsize=(3.6 * len(panels), 3), layout="constrained")
    for axes, (label, names) in zip(figure.subplots(1, len(panels)), panels.items()):
        for name in names:
            points = [(row["epoch"], row[name]) for row in record["history"]]
            axes.plot(*zip(*points), ".-", label=name.replace("_", " "))
        axes.axvline(record["best_epoch"], color="grey", linestyle=":", label="weights kept")
        axes.set(xlabel="epoch", ylabel=label)
        axes.legend()
    return figure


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
