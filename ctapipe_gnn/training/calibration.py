"""What is fitted after the weights: the sky correction, the energy's scale and the errors."""

import numpy as np

from ..config.settings import TrainingSettings
from ..model import Model
from ..networks import Network
from ..networks.sky_correction import N_SKIES
from .batches import BatchMaker, in_batches
from .objective import Tensors, energy_bias, error_scales

#: With fewer gammas, the correction would add more error than it removes.
_MIN_GAMMAS = 500
_MAX_GAMMAS = 6000
_GAMMAS_PER_SECOND_OF_LIMIT = 20


def fit_sky_correction(
    network: Network, maker: BatchMaker, indices: np.ndarray, training: TrainingSettings
) -> None:
    """On the gammas that the network was trained with."""
    settings, rng = maker.augmentation, np.random.default_rng(training.seed)
    gammas = rng.permutation(indices[maker.data.is_signal[indices]])
    gammas = gammas[
        : min(_MAX_GAMMAS, int(_GAMMAS_PER_SECOND_OF_LIMIT * training.max_time) or _MAX_GAMMAS)
    ]
    if len(gammas) < _MIN_GAMMAS or not settings.share or settings.max_noise_factor == 1:
        return
    batches = in_batches(gammas, 256)
    ratios, logits = [], []
    for factor in np.linspace(1, settings.max_noise_factor, N_SKIES):
        under_sky = maker.under_sky(float(factor))
        graphs = (under_sky(rows, rng)[0] for rows in batches)
        ratio, logit = zip(*((g.noise_ratio, network.infer(g)["logit"]) for g in graphs))
        ratios.append(float(np.median(np.concatenate(ratio))))
        logits.append(np.concatenate(logit))
    network.sky_correction.fit(ratios, logits)


def calibrate_regression(model: Model, outputs: Tensors, targets: Tensors) -> None:
    """From the validation events: remove the energy's bias, and scale the errors."""
    if "energy" in model.heads:
        bias = energy_bias(outputs, targets)
        model.network.heads["energy"].bias.data[0] -= bias  # type: ignore[index, operator]
        outputs = outputs | dict(log_energy=outputs["log_energy"] - bias)
    model.error_scales = error_scales(outputs, targets)
