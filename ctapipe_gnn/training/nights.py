"""What training learns about nights: its own, how to measure blur, and how to keep a cut."""

from dataclasses import replace

import numpy as np

from ..config.settings import AugmentationSettings, TrainingSettings
from ..core.parallel import map_ahead
from ..core.ragged import owners, pointers, slices_within
from ..networks import Network
from ..nights.augmentation import augment
from ..nights.baseline import Baseline, references_of
from ..nights.blur import Gauge, fit_gauge
from ..nights.correction import conditions_of, fit_correction
from ..nights.measuring import prepare, read_camera
from ..nights.periods import Meter
from .batches import BatchMaker, in_batches

#: The training's night is measured at this many places in each class, on up to so many pixels.
_PLACES, _PLACE_EVENTS, _PLACE_PIXELS = 3, 4000, 8_000_000
#: A run with fewer events is measured together with the next ones.
_LEAST_RUN = 300
#: A gauge is fitted on sets of this many images, drawn from some thousands of each class.
_SET_IMAGES, _LEAST_IMAGES, _GAUGE_EVENTS = 600, 1500, 30_000
#: Of sets and of gammas: the least that are of use, the most, and how many a second of the time
#: limit affords.
_SETS, _GAMMAS = (150, 480, 5), (3000, 50_000, 150)
#: With fewer gammas, a correction would add more error than it removes.
_LEAST_GAMMAS, _MAX_USUAL_GAMMAS = 1000, 15_000
#: The store has no events below the size cut, which a bright sky would lift over it. Dimmed by
#: this much, its faintest stand in for them.
_DIMMED = 0.7
#: Without a correction the cut holds this far; with one, up to these shares of the augmentation's
#: limits. Real afterpulses do more harm than imposed ones; see ``docs/nights.md``.
_UNCORRECTED, _CORRECTED = dict(blur=0.05, afterpulses=6e-4), dict(blur=1.1, afterpulses=0.25)


def _affordable(numbers: tuple[int, int, int], training: TrainingSettings) -> int:
    least, most, per_second = numbers
    n = min(most, int(per_second * training.max_time) or most)
    return n if n >= least else 0


def new_baseline(
    maker: BatchMaker, events: np.ndarray, training: TrainingSettings, n_threads: int
) -> Baseline:
    """Without a correction as yet. ``events`` are those to train on."""
    layout = maker.data.layout
    meter = Meter(layout, maker.builder, [None] * len(layout))
    samples = [meter([maker.data.read(rows)[0]], n_threads) for rows in _places(maker)]
    rng, n_sets = np.random.default_rng(training.seed), _affordable(_SETS, training)
    events = np.sort(rng.permutation(events)[:_GAUGE_EVENTS])
    gauges = {
        design: _gauge(maker, events, design, n_sets, n_threads)
        for design in np.unique(layout.design_index).tolist()
    }
    own = [gauges[design] for design in layout.design_index]
    return Baseline(references_of(samples, layout), own, _UNCORRECTED)


def _places(maker: BatchMaker) -> list[np.ndarray]:
    """Consecutive events of one run each, since each run may have its own faults."""
    data, places = maker.data, []
    for members in map(np.flatnonzero, (data.is_signal, ~data.is_signal)):
        for part in np.array_split(members, np.clip(len(members) // _PLACE_EVENTS, 1, _PLACES)):
            if not len(rows := part[:_PLACE_EVENTS]):
                continue
            index = data.index(rows)
            ptr = pointers(data.layout.n_pixels[index.images["telescope"]])[index.image_ptr]
            runs, counts = np.unique(index.records["obs_id"], return_counts=True)
            own = (index.records["obs_id"] == runs[counts.argmax()]) | (counts.max() < _LEAST_RUN)
            places.append(rows[own][slices_within(pointers(np.diff(ptr)[own]), _PLACE_PIXELS)[0]])
    return places


def _gauge(
    maker: BatchMaker, events: np.ndarray, design: int, n_sets: int, n_threads: int
) -> Gauge | None:
    """From sets of images on one random night each: of each class all, the faint or the bright."""
    layout, index = maker.data.layout, maker.data.index(events)
    types = layout.type_index[index.images["telescope"]]
    is_own = (layout.design_index[index.images["telescope"]] == design) & (index.images["size"] > 0)
    if not n_sets or not is_own.any():
        return None
    own_type, event = np.bincount(types[is_own]).argmax(), owners(index.image_ptr)
    n_images = np.bincount(event, is_own & (types == own_type), len(events))
    size, kinds = np.bincount(event, index.images["size"] * is_own, len(events)), []
    for members in (index.is_signal & (n_images > 0), ~index.is_signal & (n_images > 0)):
        if n_images[members].sum() < _LEAST_IMAGES:
            return None
        low, high = np.quantile(size[members], [0.4, 0.8])
        kinds += [members, members & (size <= high), members & (size >= low)]
    tel = int(np.argmax(layout.type_index == own_type))

    def read(number: int) -> tuple[np.ndarray, float, float, int]:
        rng, kind = np.random.default_rng(number), number % (2 * len(kinds))
        chosen = rng.permutation(np.flatnonzero(kinds[kind // 2]))
        chosen = np.sort(chosen[np.cumsum(n_images[chosen]) <= _SET_IMAGES])
        images, about = maker.data.read(events[chosen])
        kept = layout.type_index[images.telescope] == own_type
        images, about_images = images.without_images(~kept).as_mono(), about.images[kept]
        images = replace(images, telescope=np.full(len(images), tel))
        night = _one_night(rng, is_plain=kind % 2 == 0)
        augment(images, about_images["noise"], about_images["pedestal"], night, rng, extreme=True)
        reading = read_camera([prepare(images, maker.builder.cleaning, stereo=False)], tel)
        return reading.terms, reading.weight, night.max_blur, kind

    terms, *others = map(np.array, zip(*map_ahead(read, range(n_sets), n_threads)))
    terms[np.isnan(terms)] = 0  # of the noise, in files after a data volume reduction
    if not others[0].min() > 0:
        return None
    # The sets share their showers, and so hide how much others would differ.
    gauge, fewest = fit_gauge(terms, *others), min(n_images[kind].sum() for kind in kinds[::3])
    return gauge._replace(scatter=float(gauge.scatter * (1 + _LEAST_IMAGES / fewest)))


def _one_night(rng: np.random.Generator, is_plain: bool) -> AugmentationSettings:
    """Its limits are its values. A plain night differs from the training's by its blur alone."""
    usual = AugmentationSettings()
    way = rng.random(4) * (rng.random(4) < usual.share) * (not is_plain)
    return AugmentationSettings.none().replace(
        share=1,
        max_blur=usual.max_blur * max(rng.uniform(-0.3, 1), 0),
        max_noise_factor=1 + way[0] * (usual.max_noise_factor - 1),
        min_efficiency=1 - way[1] * (1 - usual.min_efficiency),
        max_afterpulses=way[2] * usual.max_afterpulses,
        pixel_gain_spread=way[3] * usual.pixel_gain_spread,
    )


def with_correction(
    baseline: Baseline,
    network: Network,
    maker: BatchMaker,
    events: np.ndarray,
    training: TrainingSettings,
) -> Baseline:
    """Fitted on the gammas that the network was trained with."""
    settings, rng = maker.augmentation, np.random.default_rng(training.seed)
    gammas, n = (
        rng.permutation(events[maker.data.is_signal[events]]),
        _affordable(_GAMMAS, training),
    )
    if not n or len(gammas) < _LEAST_GAMMAS or not settings.share:
        return baseline
    # The correction can follow only what scoring knows of a night.
    unknown = dict(min_efficiency=1, pixel_gain_spread=0, pixel_time_spread_ns=0, absent_share=0)
    maker = replace(maker, augmentation=settings.replace(**unknown), night=None, most_light=_DIMMED)
    gammas = gammas[: min(n // 3, _MAX_USUAL_GAMMAS)]

    def score(maker: BatchMaker, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        def build(job: tuple[int, np.ndarray]) -> tuple:
            seeded = np.random.default_rng([training.seed, job[0]])
            inspected, changed, _ = maker.inspect(job[1], seeded)
            graphs = maker.builder.build(
                inspected, passed := inspected.selection.passed, changed.views
            )
            return graphs, conditions_of(inspected, passed, graphs)

        built = map_ahead(build, enumerate(in_batches(indices, 256)), 1)
        logits, conditions = zip(*((network.infer(g)["logit"], each) for g, each in built))
        return np.concatenate(logits), np.concatenate(conditions)

    usual_logit, usual = score(replace(maker, augmentation=AugmentationSettings.none()), gammas)
    n_augmented = min(n - len(gammas), 5 * len(gammas))
    correction = fit_correction(
        usual_logit, usual[:, 0], *score(maker, np.resize(gammas, n_augmented))
    )
    if correction is None:
        return baseline
    limits = {
        name: max(least, _CORRECTED[name] * getattr(settings, f"max_{name}"))
        for name, least in _UNCORRECTED.items()
    }
    return replace(baseline, limits=limits, correction=correction)
