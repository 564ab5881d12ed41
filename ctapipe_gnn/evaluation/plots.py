"""The plots of the report. Each draws on the given axes, or the current ones, and returns them."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

from .metrics import Roc


def plot_roc(curves: Mapping[str, Roc], ax: Axes | None = None) -> Axes:
    """Passing background, on a logarithmic axis, against gamma efficiency.

    Parameters
    ----------
    curves : mapping of str to Roc
        The `~ctapipe_gnn.evaluation.metrics.roc_curve` of each classifier.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes
    """
    ax = ax or plt.gca()
    for name, curve in curves.items():
        passing = np.where(curve.passing > 0, curve.passing, np.nan)
        ax.plot(curve.efficiency, passing, label=f"{name}, AUROC {curve.area():.4f}")
    ax.set(xlabel="Gamma efficiency", ylabel="Background passing", yscale="log", xlim=(0, 1))
    return _finish(ax)


def _finish(ax: Axes) -> Axes:
    ax.grid(alpha=0.3)
    # Names come from files: matplotlib would hide "_a" and typeset "$a$".
    artists = [*ax.lines, *ax.patches, *ax.containers]
    named = [each for each in artists if not str(each.get_label()).startswith(("_child", "_nol"))]
    for text in ax.legend(named, ["-"] * len(named), fontsize="small").get_texts():
        text.set(text=named.pop(0).get_label(), parse_math=False)
    return ax
