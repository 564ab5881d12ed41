"""The loss, and the figures of a set of predictions."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.stats import mannwhitneyu
from torch import Tensor

Tensors = dict[str, Tensor]
_ONE_SIGMA = 0.68
_MIN_BIAS_EVENTS = 300


def losses(outputs: Tensors, targets: Tensors) -> Tensors:
    """The loss of each task. Energy and direction count for gammas alone."""
    result = {}
    if "logit" in outputs:
        result["particle_type"] = F.binary_cross_entropy_with_logits(
            outputs["logit"], targets["is_signal"], targets["weight"]
        )
    # Laplace likelihoods: they learn each event's error, and follow the median, not outliers.
    share = targets["known"] / targets["known"].sum().clamp(min=1)
    for task, (miss, log_error) in misses(outputs, targets).items():
        dimensions = 2 if task == "direction" else 1
        result[task] = ((miss * torch.exp(-log_error) + dimensions * log_error) * share).sum()
    return result


def total_loss(by_task: Tensors, regression_weight: float) -> Tensor:
    weights = {"particle_type": 1.0}
    other = regression_weight if "particle_type" in by_task else 1.0
    return torch.stack([weights.get(task, other) * loss for task, loss in by_task.items()]).sum()


def misses(outputs: Tensors, targets: Tensors) -> dict[str, tuple[Tensor, Tensor]]:
    """For energy and direction: the distance from the truth, and the log of the error claimed."""
    result = {}
    if "log_energy" in outputs:
        miss = (outputs["log_energy"] - targets["log_energy"]).abs()
        result["energy"] = miss, outputs["log_energy_error"]
    if "direction" in outputs:
        miss = ((outputs["direction"] - targets["direction"]).square().sum(dim=1) + 1e-8).sqrt()
        result["direction"] = miss, outputs["log_direction_error"]
    return result


def figures(outputs: Tensors, targets: Tensors, regression_weight: float) -> dict[str, float]:
    """Losses, AUROC and resolutions, as far as the events allow."""
    by_task = losses(outputs, targets)
    result = {f"{task}_loss": float(loss) for task, loss in by_task.items()}
    result["loss"] = float(total_loss(by_task, regression_weight))
    is_signal, known = targets["is_signal"] > 0, targets["known"] > 0
    if "logit" in outputs and is_signal.any() and not is_signal.all():
        logit = outputs["logit"].double()
        signal, background = logit[is_signal].numpy(), logit[~is_signal].numpy()
        pairs_in_order = mannwhitneyu(signal, background, method="asymptotic").statistic
        result["auroc"] = float(pairs_in_order / len(signal) / len(background))
    if known.any():
        for task, (miss, _) in misses(outputs, targets).items():
            result[f"{task}_resolution"] = float(np.quantile(miss[known], _ONE_SIGMA))
    return result


def energy_bias(outputs: Tensors, targets: Tensors) -> float:
    """The typical median of log(E / E_true) in bins of true energy above the threshold region.

    On a falling spectrum, the best guess for each event is too low for each true energy.
    """
    known = targets["known"] > 0
    truth = targets["log_energy"][known].numpy()
    residual = outputs["log_energy"][known].numpy() - truth
    if len(truth) < _MIN_BIAS_EVENTS:
        return 0.0
    low, high = np.quantile(truth, [0.4, 0.98])
    bins = np.digitize(truth, np.linspace(low, high, 6))
    medians = [np.median(residual[bins == n]) for n in range(1, 6) if (bins == n).any()]
    return float(np.mean(medians)) if medians else 0.0


def error_scales(outputs: Tensors, targets: Tensors) -> dict[str, float]:
    """The factors with which the errors claimed hold 68 % of these events."""
    known = targets["known"] > 0
    return {
        task: float(np.quantile((miss * torch.exp(-log_error))[known], _ONE_SIGMA))
        for task, (miss, log_error) in misses(outputs, targets).items()
        if known.any()
    }
