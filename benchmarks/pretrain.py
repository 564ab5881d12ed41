"""Rebuild the pretrained models from the shower library, in about a quarter of an hour.

    python benchmarks/pretrain.py LIBRARY CACHE [mono] [stereo]

The library's photo-electrons are dealt into other cameras, behind other mirrors and under other
skies. Each such array gets its own part of every run, so that the array says nothing of the class.
"""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

import ctapipe_gnn
from ctapipe_gnn.config.settings import TASKS, AugmentationSettings, TrainingSettings
from ctapipe_gnn.core.ragged import pointers
from ctapipe_gnn.data.events import Events, blank_records
from ctapipe_gnn.data.layout import Cuts, Layout, Telescope, TelescopeType, neighbour_table
from ctapipe_gnn.demo import layout as library
from ctapipe_gnn.demo.showers import measure, read_run
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.model_file import save_model
from ctapipe_gnn.training.fit import fit
from ctapipe_gnn.training.recipe import Recipe
from ctapipe_gnn.training.store.dataset import Dataset
from ctapipe_gnn.training.store.shard import read_shard, write_shard

#: The other runs of ``train`` stay unseen, to choose settings on.
RUNS = dict(gamma=("gamma_100[1-6].npz",), proton=("proton_20[01]*.npz",))
EPOCHS = dict(mono=4, stereo=4)


class Variant(NamedTuple):
    """A camera that looks through the mirror of one of the library's."""

    source: str
    pitch_deg: float
    is_square: bool
    light: float
    nsb_pe: float
    #: on the published thresholds
    cuts: float


VARIANTS = [
    Variant("HESS-I", 0.17, False, 1.0, 1.6, 1.25),
    Variant("HESS-I", 0.12, True, 0.8, 0.3, 0.75),
    Variant("HESS-I", 0.21, True, 0.5, 0.5, 0.8),
    Variant("HESS-I", 0.10, False, 1.0, 0.5, 0.8),
    Variant("HESS-II", 0.10, False, 0.63, 1.8, 1.25),
    Variant("HESS-II", 0.08, True, 0.9, 1.0, 1.0),
    Variant("HESS-II", 0.14, False, 0.4, 2.6, 1.5),
]
#: These keep the four small cameras, and go through waveforms and ctapipe's extractors.
SAMPLED = {"simulated": Cuts(), "local_simulated": Cuts(8.75, 5.0)}


def camera_of(variant):
    known = library.CAMERAS[variant.source]
    pitch = np.deg2rad(variant.pitch_deg) * known.focal_length
    column, row = np.mgrid[-60:61, -60:61].reshape(2, -1)
    steps = (column, row) if variant.is_square else (column + row % 2 / 2, row * np.sqrt(3) / 2)
    xy = pitch * np.column_stack(steps)
    xy = xy[cKDTree(library.pixel_positions(variant.source)).query(xy)[0] < 0.6 * library.PITCH]
    pairs = cKDTree(xy).query_pairs(1.2 * pitch, output_type="ndarray")
    neighbours = neighbour_table(*np.vstack([pairs, pairs[:, ::-1]]).T, len(xy))
    optics = known.focal_length, known.focal_length, known.mirror_area * variant.light
    return TelescopeType(f"{variant.pitch_deg} deg", xy, neighbours, *optics)


def resampled(light, source, camera, rng):
    """Each photo-electron lands somewhere in its pixel, at that pixel's time."""
    times = rng.normal(0, 3, light.pe.shape).astype(np.float32)
    times[light.pe >= 2] = light.times
    image, pixel = (np.repeat(each, light.pe[light.pe > 0]) for each in np.nonzero(light.pe))
    spots = library.pixel_positions(source)[:, None] + library.PITCH * rng.uniform(
        -0.46, 0.46, (1, 64, 2)
    )
    target = cKDTree(camera.pixels).query(spots)[1][pixel, rng.integers(64, size=len(pixel))]
    shape = len(light.pe), len(camera.pixels)
    pe, total = (
        np.bincount(image * shape[1] + target, weights, np.prod(shape)).reshape(shape)
        for weights in (None, times[image, pixel])
    )
    return replace(light, pe=pe, times=(total / np.maximum(pe, 1))[pe >= 2])


def events_of(path, part, variant, layout, rng):
    with np.load(path) as archive:
        altitude = float(archive.get("altitude_deg", library.ALTITUDE_DEG))
        edges = np.linspace(0, len(archive["events"]), len(VARIANTS) + 1).astype(int)
    run = read_run(path, slice(*edges[part : part + 2]))
    light = resampled(run.light[variant.source], variant.source, layout.types[0], rng)
    _, charge, time = measure(light, variant.nsb_pe, variant.light, rng)
    records, truth = blank_records(len(run.events)), run.events
    for name in ("obs_id", "event_id"):
        records[name] = truth[name]
    records["primary_id"], records["energy_tev"] = truth["primary"], truth["energy"]
    records["alt_deg"], records["az_deg"] = truth["alt"], truth["az"] % 360
    records["h_first_int_m"] = truth["h_first_int"]
    return Events(
        layout,
        records,
        ~run.triggered[:, layout.tel_ids - 1].copy(),
        pointers(np.bincount(light.event_rows, minlength=len(records))),
        layout.tel_ids.searchsorted(light.tel_ids),
        np.tile(np.deg2rad([altitude, library.AZIMUTH_DEG]), (len(charge), 1)),
        *(each.astype(np.float32).ravel() for each in (charge, time)),
    )


def shards(showers, cache, primary, recipe):
    folders = showers / "train", showers / "zenith" / "train_40"
    runs = [p for pattern in RUNS[primary] for p in sorted(folders[0].glob(pattern))]
    all_runs = runs + sorted(folders[1].glob(f"{primary}_*.npz"))
    rng, nothing = np.random.default_rng(0), Layout(())
    for number, variant in enumerate(VARIANTS):
        camera, cuts = camera_of(variant), Cuts(7 * variant.cuts, 4 * variant.cuts, 50)
        own = {n: tel for n, tel in library.TELESCOPES.items() if tel.camera == variant.source}
        layout = Layout(tuple(Telescope(n, camera, (t.x, t.y, 0.0), cuts) for n, t in own.items()))
        if len(layout) > 1 or recipe.mono:
            # In mono, four telescopes would outweigh the large one.
            chosen = all_runs[:: 3 if recipe.mono and len(layout) > 1 else 1]
            batches = (events_of(run, number, variant, layout, rng) for run in chosen)
            path = cache / f"{primary}_{number}.shard"
            write_shard(path, batches, (layout, nothing), recipe.builder)
            yield path
    tel_ids = [1] if recipe.mono else [1, 2, 3, 4]
    for night, cuts in SAMPLED.items():
        if not (dl1 := cache.parent / f"{night}_{primary}.h5").exists():
            options = "--night", night, "--events-per-run", "2000", "--telescopes", *"1234"
            command = sys.executable, showers / "make_dl1.py", *runs, *options, "-o", dl1
            subprocess.run(command, check=True)
        with open_input(dl1) as reader:
            layout = layouts_of(reader.subarray, tel_ids, lambda *_, cuts=cuts: cuts)[0]
            # Training tells telescopes apart by their optics, and these have other cuts.
            own = replace(layout.types[0], mirror_area=108 + cuts.picture_threshold_pe / 100)
            layout = Layout(tuple(replace(tel, type=own) for tel in layout.telescopes))
            batches = (chunk.events for chunk in reader.chunks(layout))
            path = cache / f"{primary}_{night}.shard"
            write_shard(path, batches, (layout, nothing), recipe.builder)
            yield path


def pretrain(showers, cache, kind):
    (cache := cache / kind).mkdir(parents=True, exist_ok=True)
    training = TrainingSettings(max_epochs=EPOCHS[kind], validation_share=0.03, test_share=0)
    # The variants have their own skies, and further ones are left to the training that follows.
    augmentation = AugmentationSettings(share=0.3)
    recipe = Recipe(
        tasks=TASKS,
        mono=kind == "mono",
        training=training,
        augmentation=augmentation,
        start_only=True,
        allow_mismatch=True,
    )
    data = Dataset(
        (read_shard(path, path.name), primary == "gamma")
        for primary in RUNS
        for path in shards(showers, cache, primary, recipe)
    )
    model = fit(data, recipe, cache)
    # It is never applied, so of the cameras it keeps only the smallest, which a model needs.
    model.layout = Layout((data.layout.telescopes[data.layout.n_pixels.argmin()],))
    folder = Path(ctapipe_gnn.__file__).parent / "resources" / "pretrained"
    save_model(model, folder / f"{kind}.safetensors")
    print(kind, model.record["events"], model.record["history"][-1])


if __name__ == "__main__":
    for kind in sys.argv[3:] or EPOCHS:
        pretrain(Path(sys.argv[1]), Path(sys.argv[2]), kind)
