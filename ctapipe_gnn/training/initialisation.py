"""An untrained model that fits the data: its inputs, its heads and its range."""

import logging
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from .. import __version__
from ..config.settings import TASKS
from ..core.ragged import owners
from ..data.layout import Layout
from ..graphs.builder import GraphBuilder
from ..model import Conditions, Model
from ..networks import build_network, network_class
from . import checks
from .balance import class_weights
from .batches import BatchMaker, in_batches
from .nights import new_baseline
from .one_night import TrainingNight
from .parent import inherited_baseline, take_weights
from .recipe import Recipe
from .split import Split
from .store.dataset import Dataset, Index

log = logging.getLogger(__name__)

#: The inputs' scales, and the range of the noise, come from this many training events at most.
_NORMALISATION_EVENTS, _NOISE_EVENTS = 10_000, 4000
_BATCH_EVENTS = 128
_MAX_UNTIMED_SHARE = 0.1
#: Scoring judges the noise by the median of some images, so its range is one of such medians.
_IMAGES_PER_MEDIAN = 25
#: Results hold this far below and above the noise of the files, and up to this share of the
#: augmentation's, whose noise is milder than a real sky's. See ``docs/applying.md``.
_DARKER, _BRIGHTER, _OF_AUGMENTED = 0.65, 1.1, 0.93


def new_model(
    data: Dataset, sample: Index, recipe: Recipe, split: Split, n_threads: int = 0
) -> tuple[Model, BatchMaker]:
    """The model, and what makes its batches."""
    rng, heads = np.random.default_rng(recipe.training.seed), _heads(data, sample, recipe)
    maker = _batch_maker(data, _builder(sample, recipe), recipe, split)
    events = rng.permutation(split.train)
    data.layout = _with_noise_ranges(maker, np.sort(events[:_NOISE_EVENTS]), rng)
    batches = in_batches(events[:_NORMALISATION_EVENTS], _BATCH_EVENTS)
    if recipe.parent is None:
        maker = replace(maker, builder=maker.builder.fitted(maker(rows)[0] for rows in batches))

    n_slots, features = 1 if recipe.mono else len(data.layout), maker.builder.features
    network = build_network(recipe.architecture, n_slots, heads, recipe.options, features)
    network.fit_normalisation(maker(rows, rng)[0] for rows in batches)
    if recipe.parent is not None:
        take_weights(network, recipe.parent.network, keeps_scales=recipe.night is not None)
    baseline = inherited_baseline(recipe, data.layout)
    if baseline is None and not recipe.start_only:
        baseline = new_baseline(maker, split.train, recipe.training, n_threads)
    if recipe.night is not None and baseline is not None:
        maker = replace(maker, night=TrainingNight(recipe.night, data.layout, baseline))
    model = Model(
        architecture=recipe.architecture,
        options=recipe.options,
        tasks=recipe.tasks,
        heads=heads,
        builder=maker.builder,
        layout=data.layout,
        ignored=data.ignored,
        network=network,
        conditions=_conditions(data, sample),
        baseline=baseline,
        record=_record(data, sample, recipe, split),
    )
    return model, maker


def _builder(sample: Index, recipe: Recipe) -> GraphBuilder:
    builder, is_signal = recipe.builder, sample.is_signal[owners(sample.image_ptr)]
    for blanks in (sample.images["blanks"][rows] for rows in (is_signal, ~is_signal)):
        if (
            builder.uses_times
            and blanks["untimed"].sum() > _MAX_UNTIMED_SHARE * blanks["faint"].sum()
        ):
            log.warning("Many pixels have no usable peak times; training without times")
            return replace(builder, settings=builder.settings.replace(use_times=False))
    return builder


def _heads(data: Dataset, sample: Index, recipe: Recipe) -> tuple[str, ...]:
    auxiliary = set()
    if checks.has_truth(sample) and recipe.training.regression_weight:
        auxiliary = set(network_class(recipe.architecture).auxiliary_tasks)
        if data.lacks_pointing or checks.fixed_source(sample):
            auxiliary.discard("direction")
    return tuple(task for task in TASKS if task in auxiliary or task in recipe.tasks)


def _batch_maker(data: Dataset, builder: GraphBuilder, recipe: Recipe, split: Split) -> BatchMaker:
    augmentation = recipe.augmentation
    if builder.mono or not builder.knows_absence:
        augmentation = augmentation.replace(absent_share=0)
    return BatchMaker(data, builder, augmentation, class_weights(data, split.train))


def _with_noise_ranges(maker: BatchMaker, events: np.ndarray, rng: np.random.Generator) -> Layout:
    """The layout, with the noise that each design of telescope is trained for."""
    settings, layout = maker.augmentation, maker.data.layout
    plain = brightest = _noise_by_design(maker, events, None)
    if settings.share:
        brightest = _noise_by_design(maker.under_sky(settings.max_noise_factor), events, rng)
    telescopes = []
    for telescope, design in zip(layout.telescopes, layout.design_index):
        usual, most = (each.get(design, next(iter(each.values()))) for each in (plain, brightest))
        low, high = np.quantile(usual, [0.02, 0.98]) * [_DARKER, _BRIGHTER]
        high = max(high, np.quantile(most, 0.98) * _OF_AUGMENTED)
        noise = tuple(map(float, (low, np.median(usual), high)))
        telescopes.append(replace(telescope, noise=noise))
    return Layout(tuple(telescopes))


def _noise_by_design(
    maker: BatchMaker, events: np.ndarray, rng: np.random.Generator | None
) -> dict[int, np.ndarray]:
    """Medians of consecutive images, or the images' own noise if there are few."""
    designs, noises = [], []
    for rows in in_batches(events, _BATCH_EVENTS):
        images, cleaned, _ = maker.inspect(rows, rng)[0]
        designs.append(images.layout.design_index[images.telescope[cleaned.size > 0]])
        noises.append(cleaned.sky_noise[cleaned.size > 0])
    design, noise = np.concatenate(designs), np.concatenate(noises)
    found = {number: noise[design == number] for number in np.unique(design).tolist()}
    for number, own in found.items():
        if (n_medians := len(own) // _IMAGES_PER_MEDIAN) >= _IMAGES_PER_MEDIAN:
            found[number] = np.array([np.median(part) for part in np.array_split(own, n_medians)])
    return found


def _conditions(data: Dataset, sample: Index) -> Conditions:
    pointings = [] if data.lacks_pointing else data.pointings.tolist()
    blanks = sample.images["blanks"]
    share = float(blanks["blank"].sum() / max(blanks["pixels"].sum(), 1))
    return Conditions(pointings, share, data.processing)


def _record(data: Dataset, sample: Index, recipe: Recipe, split: Split) -> dict:
    energies = sample.records["energy_tev"][sample.is_signal]
    files = zip(data.names, data.roles, data.n_events)
    return dict(
        version=__version__,
        # The day alone, so that a training that is run again gives the same bytes.
        date=datetime.now(UTC).date().isoformat(),
        versions={name: version(name) for name in ("ctapipe", "torch", "numpy")},
        files=[dict(name=Path(name).name, is_signal=role, n_events=n) for name, role, n in files],
        energy_range_tev=[float(f(energies)) for f in (np.nanmin, np.nanmax)]
        if checks.has_truth(sample)
        else None,
        training=recipe.training.values(),
        augmentation=recipe.augmentation.values(),
        allow_mismatch=recipe.allow_mismatch,
        start_only=recipe.start_only,
        parent=recipe.parent and recipe.parent.checksum,
        night=recipe.night and recipe.night.checksum,
        events=dict(zip(split._fields, map(len, split))),
        cut_counts={
            "signal" if is_signal else "background": counts.tolist()
            for is_signal, counts in data.cut_counts.items()
        },
    )
