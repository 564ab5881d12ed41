"""Batches of network inputs and targets. Each is a function of seed, epoch and step alone."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from ..config.settings import AugmentationSettings
from ..core.parallel import map_ahead
from ..data.sky import to_offsets
from ..graphs.batch import Graphs
from ..graphs.builder import GraphBuilder, Inspected
from ..networks import Network
from ..nights.augmentation import Augmented, augment
from ..nights.mending import inspect_mended
from .one_night import TrainingNight
from .store.dataset import Dataset, Index

Targets = dict[str, np.ndarray]
#: In training for a night, the other batches keep the model fit for other nights.
_SHARE_OF_NIGHT = 0.75


@dataclass(frozen=True)
class BatchMaker:
    """Turns indices of stored events into graphs and their targets."""

    data: Dataset
    builder: GraphBuilder
    augmentation: AugmentationSettings
    #: see `balance.class_weights`; None for 1
    class_weights: np.ndarray | None = None
    #: give every event the augmentation's most extreme conditions
    extreme: bool = False
    #: every augmented event is dimmed to this share of its light, at least
    most_light: float = 1.0
    #: the night that most batches are on, and all that are not augmented
    night: TrainingNight | None = None

    def __call__(
        self, indices: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[Graphs, Targets]:
        """Augmented if given ``rng``; events that then fail the selection drop out."""
        inspected, changed, index = self.inspect(indices, rng)
        if rng is None and (self.night is None or not inspected.selection.passed.any()):
            # These were selected before their charges were rounded for the store.
            kept = inspected.count_images(inspected.cleaned.size > 0) > 0
        elif (kept := inspected.selection.passed).sum() < 2 and rng is not None:
            return self(indices)
        graphs = self.builder.build(inspected, kept, changed.views)

        truth, is_signal = inspected.events.records[kept], index.is_signal[kept]
        weight = np.ones(len(truth))
        if self.class_weights is not None:
            weight = self.class_weights[self.data.pointing_of[indices][kept], is_signal.astype(int)]
        known = is_signal & np.isfinite(truth["energy_tev"])
        alt, az = np.deg2rad([truth["alt_deg"], truth["az_deg"]], dtype=float)
        # A dimmed shower looks like one of lower energy; the true one would bias the scale.
        light = changed.light[kept] / (self.night.light if self.night else 1)
        log_energy = np.log(truth["energy_tev"] * light)
        return graphs, dict(
            is_signal=is_signal,
            weight=weight,
            known=known,
            log_energy=np.where(known, log_energy, 0),
            direction=np.where(known[:, None], to_offsets(graphs.sky_axes, alt, az), 0),
        )

    def inspect(
        self, indices: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[Inspected, Augmented, Index]:
        """Read, augment if given ``rng``, and clean."""
        (events, index), n = self.data.read(indices), len(indices)
        changed = Augmented(events, None, np.ones(n), np.zeros(n, int))
        if self.night is not None and (rng is None or rng.random() < _SHARE_OF_NIGHT):
            changed = self.night(events, rng, self.augmentation.mirror)
        elif rng is not None:
            sky = index.images["noise"], index.images["pedestal"]
            changed = augment(events, *sky, self.augmentation, rng, self.extreme, self.most_light)
        return inspect_mended(self.builder, changed.events, changed.known), changed, index

    def under_sky(self, noise_factor: float) -> BatchMaker:
        """One whose only augmentation is this factor on the noise's variance."""
        sky = AugmentationSettings.none().replace(
            max_noise_factor=noise_factor, mirror=self.augmentation.mirror
        )
        return replace(self, augmentation=sky, extreme=True, night=None)


@dataclass(frozen=True)
class Loader:
    """The batches of `plan`, as tensors, prepared ahead on threads."""

    maker: BatchMaker
    network: Network
    #: gives each batch's indices and, in training, the seed of its augmentation
    plan: Callable[[], Sequence[tuple[np.ndarray, list[int] | None]]]
    n_threads: int
    #: above 1, the inputs are a list with those of each part of the batch
    n_parts: int = 1

    def __len__(self) -> int:
        return len(self.plan())

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from map_ahead(self._load, self.plan(), self.n_threads, _use_one_thread)

    def _load(self, job: tuple[np.ndarray, list[int] | None]) -> dict[str, Any]:
        indices, seed = job
        graphs, targets = self.maker(indices, None if seed is None else np.random.default_rng(seed))
        parts = [self.network.inputs(part, seed is not None) for part in graphs.split(self.n_parts)]
        return dict(
            inputs=parts if self.n_parts > 1 else parts[0],
            targets={k: torch.from_numpy(v.astype(np.float32)) for k, v in targets.items()},
        )


def _use_one_thread() -> None:
    """Keep a loading thread from starting a team of torch threads of its own."""
    from threadpoolctl import threadpool_limits

    torch.get_num_threads()  # torch sets up a new thread on first use, and would undo the limit
    threadpool_limits(1, "openmp")


def in_batches(indices: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Batches of near-equal size."""
    return np.array_split(indices, -(-len(indices) // batch_size)) if len(indices) else []
