"""Fitting a network's `SkyCorrection` on the gammas it was trained with."""

from dataclasses import replace

import numpy as np

from ..config.settings import AugmentationSettings, TrainingSettings
from ..networks import Network
from ..networks.sky_correction import N_SKIES
from .batches import BatchMaker, in_batches

#: With fewer gammas, the correction would add more error than it removes.
_MIN_GAMMAS = 500
_MAX_GAMMAS = 6000
_GAMMAS_PER_SECOND_OF_LIMIT = 20


def fit_sky_correction(
    network: Network, maker: BatchMaker, indices: np.ndarray, training: TrainingSettings
) -> None:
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
        sky = AugmentationSettings(
            max_noise_factor=factor,
            min_efficiency=1,
            max_dead_share=0,
            gain_spread=0,
            absent_share=0,
        )
        under_sky = replace(maker, augmentation=sky, extreme=True)
        graphs = (under_sky(rows, rng)[0] for rows in batches)
        ratio, logit = zip(*((g.noise_ratio, network.infer(g)["logit"]) for g in graphs))
        ratios.append(float(np.median(np.concatenate(ratio))))
        logits.append(np.concatenate(logit))
    network.sky_correction.fit(ratios, logits)
