"""The split, the store, the calibration, and trainings that are repeated, cut short or shared."""

import os
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch
from astropy.table import Table
from helpers import (
    QUICK,
    STEREO,
    assert_refused,
    edited,
    run_command,
    train,
)
from sklearn.metrics import roc_auc_score

import ctapipe_gnn
from ctapipe_gnn import load_model, score_file
from ctapipe_gnn.config.settings import AugmentationSettings, TrainingSettings
from ctapipe_gnn.data.events import shower_keys
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.networks.sky_correction import SkyCorrection
from ctapipe_gnn.nights.augmentation import augment
from ctapipe_gnn.tools.train import TrainGNNTool
from ctapipe_gnn.training import calibration, module
from ctapipe_gnn.training.objective import energy_bias, error_scales
from ctapipe_gnn.training.split import split_showers

#: For tests that compare bytes, which only a CPU is promised to repeat.
ON_CPU = dict(accelerator="cpu")


def shards():
    return {path: path.stat().st_mtime_ns for path in Path("gnn-store").glob("*.shard")}


def test_reuses_and_copies_of_a_shower_stay_together(gammas, protons):
    parts = []
    for path in (gammas, gammas, protons):
        with open_input(path) as reader:
            parts.append(reader.records)
    records = np.concatenate(parts)
    is_signal = records["primary_id"] == 0
    shower = np.column_stack([records["obs_id"], records["event_id"] // 100])
    records["obs_id"] %= 1000  # now equal in the gamma and the proton file
    settings = TrainingSettings(validation_share=0.1, test_share=0.15)
    split, seen = split_showers(shower_keys(records), is_signal, settings)
    assert np.array_equal(seen, np.unique(np.delete(shower_keys(records), split.test)))
    assert sorted(np.concatenate(split)) == list(range(len(records)))
    counts = [len(np.unique(shower[rows], axis=0)) for rows in split]
    assert sum(counts) == len(np.unique(shower, axis=0)) == len(np.unique(shower_keys(records)))
    np.testing.assert_allclose(np.divide(counts, sum(counts)), [0.75, 0.1, 0.15], atol=0.02)


def test_the_test_auroc_is_that_of_the_unseen_showers(model, gammas, protons):
    parts = [score_file(model, path) for path in (gammas, protons)]
    parts = [t["GNN_prediction"][t["GNN_is_valid"] & ~t["GNN_trained_on"]] for t in parts]
    auroc = roc_auc_score(np.repeat([1, 0], list(map(len, parts))), np.concatenate(parts))
    record = load_model(model).record
    assert sum(map(len, parts)) == record["events"]["test"]
    assert record["test"]["auroc"] == pytest.approx(auroc, abs=0.01)
    assert auroc > 0.8
    losses = [row["validation_loss"] for row in record["history"]]
    assert record["best_epoch"] == 1 + np.argmin(losses)


def test_the_tool_takes_folders_patterns_and_equal_obs_ids(gammas, protons, capsys):
    for name in ("g", "p"):
        Path(name).mkdir()
    Path("g/notes.txt").write_text("not an event file")
    Path("g/a.h5").write_bytes(gammas.read_bytes())
    with edited(protons, "p/b.h5") as file:
        for table in file.walk_nodes("/", "Table"):
            if "obs_id" in table.colnames:
                table.cols.obs_id[:] -= 1000
    files = ["--signal", "g", "--background", "p/*.h5", "--output", "m.safetensors"]
    assert run_command(TrainGNNTool, *files, "--allowed-tels", 5, *QUICK) == 0
    model = load_model("m.safetensors")
    assert f"Test AUROC: {model.record['test']['auroc']:.4f}" in capsys.readouterr().out
    assert model.mono and Table.read("m.curves.ecsv")["epoch"].tolist() == [1]
    selected = [score_file(model, path)["GNN_is_valid"].sum() for path in (gammas, protons)]
    assert sum(model.record["events"].values()) == sum(selected)
    assert_refused(capsys, run_command(TrainGNNTool, *files), "exists", "--overwrite", code_is=2)


@pytest.mark.parametrize("architecture", ["showernet", "tagconv"])
def test_a_killed_training_resumes_to_the_same_model(gammas, protons, monkeypatch, architecture):
    options = dict(ON_CPU, max_epochs=4, allowed_tels=STEREO, architecture=architecture)
    if architecture == "tagconv":
        options["network_options"] = dict(width=8, layers=2)
    train(gammas, protons, "unbroken.safetensors", **options)
    other = train(gammas, protons, "other.safetensors", **options | dict(seed=1, max_epochs=1))
    assert not np.array_equal(other.seen_showers, load_model("unbroken.safetensors").seen_showers)

    step, epochs = module.TrainingModule.training_step, []

    def dying(self, batch, index):
        epochs.append(self.current_epoch)
        if epochs.count(2) == 2 and len(set(epochs)) == 3:
            raise MemoryError
        return step(self, batch, index)

    monkeypatch.setattr(module.TrainingModule, "training_step", dying)
    with pytest.raises(MemoryError):
        train(gammas, protons, "resumed.safetensors", **options)
    assert not Path("resumed.safetensors").exists()
    epochs.clear()
    train(gammas, protons, "resumed.safetensors", **options)
    assert set(epochs) == {2, 3}
    assert Path("resumed.safetensors").read_bytes() == Path("unbroken.safetensors").read_bytes()


def test_two_processes_train_one_model(gammas, protons):
    files = ["--signal", gammas, "--background", protons, "--output", "ddp.safetensors"]
    options = [
        "--devices=2",
        "--TrainingSettings.batch_size=32",
        "--TrainingSettings.accelerator=cpu",
    ]
    command = [sys.executable, "-m", "ctapipe_gnn.tools.train", *files, *options, QUICK[1]]
    result = subprocess.run(
        [*command, "--max-epochs=3", "--max-time=1000"], capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Test AUROC") == 1
    record = load_model("ddp.safetensors").record
    assert record["history"][-1]["step"] == 3 * round(record["events"]["train"] / 64)
    assert record["history"][-1]["train_loss"] < record["history"][0]["train_loss"]


def test_the_time_limit_ends_with_an_annealed_model(gammas, protons, run, monkeypatch):
    class Clock:
        """Each look at it takes a second."""

        ticks = count(int(module.time.monotonic()))

        def monotonic(self):
            return next(self.ticks)

    monkeypatch.setattr(module, "time", Clock())
    model = train(gammas, protons, max_epochs=1000, max_time=40)
    last = model.record["history"][-1]
    assert 20 < last["step"] < 45
    assert last["learning_rate"] < 0.05 * TrainingSettings().learning_rate
    assert score_file(model, run)["GNN_is_valid"].any()


def test_validation_loads_only_the_batches_that_there_is_time_for(gammas, protons, monkeypatch):
    load, for_evaluation = module.Loader._load, []

    def counted(loader, job):
        for_evaluation.append(job[1] is None)
        return load(loader, job)

    monkeypatch.setattr(module.Loader, "_load", counted)
    monkeypatch.setattr(module.TrainingModule, "affordable_batches", lambda *_: 1)
    model = train(gammas, protons, max_epochs=2, batch_size=4, test_share=0.0)
    assert model.record["events"]["validation"] > 8
    assert sum(for_evaluation) == 2


def test_a_plateau_lowers_the_rate_and_then_ends_the_training(gammas, protons, monkeypatch):
    figures = module.figures
    monkeypatch.setattr(module, "figures", lambda *args: figures(*args) | dict(loss=1.0))
    options = dict(network_options=dict(width=4, layers=1), max_epochs=50, allowed_tels=[5])
    model = train(gammas, protons, architecture="tagconv", **options)
    rates = [row["learning_rate"] for row in model.record["history"]]
    assert rates == pytest.approx([5e-3] * 6 + [5e-3 * 0.33] * 5)
    assert model.layout.telescopes[0].cuts.min_size_pe == 80


def test_the_store_is_reused_until_an_input_or_a_setting_changes(gammas, protons):
    Path("g.h5").write_bytes(gammas.read_bytes())
    train("g.h5", protons, max_epochs=1)
    first = shards()
    train("g.h5", protons, max_epochs=1, seed=3, share=0.2)
    assert shards() == first and len(first) == 2

    # As after a kill during the build.
    lost = next(iter(first))
    (leftover := lost.with_name(f".{lost.name}.1.0.partial")).mkdir()
    lost.rename(leftover / "unfinished")
    before = Path("g.h5").stat()
    train("g.h5", protons, max_epochs=1)
    assert set(shards()) == set(first) and not list(Path().rglob("*.partial"))

    Path("g.h5").write_bytes(gammas.read_bytes())
    os.utime("g.h5", ns=(before.st_atime_ns, before.st_mtime_ns))
    train("g.h5", protons, max_epochs=1)
    assert len(shards()) == 3
    model = train("g.h5", protons, max_epochs=1, min_size_pe=[("type", "*", 60), ("id", 5, 300)])
    assert len(shards()) == 5
    assert model.layout.cuts["min_size_pe"].tolist() == [60, 60, 60, 60, 300]


def test_the_sky_correction_holds_the_efficiency_of_a_cut():
    dark = np.random.default_rng(0).normal(5, 2, 5000)
    skies, ratios = [dark * (1 - 0.1 * n) - n for n in range(4)], [0.0, 0.3, 0.5, 0.6]
    correction = SkyCorrection()
    correction.fit(ratios, skies)
    for ratio, logits in zip([-0.2, *ratios[1:3], 0.9], skies):
        corrected = correction(torch.tensor(logits), torch.full([len(dark)], ratio))
        np.testing.assert_allclose(corrected, dark, atol=1e-4)


def test_energy_bias_and_error_scale_of_known_residuals():
    rng = np.random.default_rng(0)
    truth = torch.tensor(rng.exponential(1, 20_000))
    found = truth - 0.06 + torch.tensor(rng.normal(0, 0.2, len(truth)))
    outputs = dict(log_energy=found, log_energy_error=torch.zeros(len(truth)))
    targets = dict(log_energy=truth, known=torch.ones(len(truth)))
    assert energy_bias(outputs, targets) == pytest.approx(-0.06, abs=0.01)
    outputs["log_energy"] += 0.06
    assert error_scales(outputs, targets)["energy"] == pytest.approx(0.2, rel=0.03)


@pytest.mark.parametrize("damage", [lambda b: b[:-50], lambda b: b[:999] + bytes(40) + b[1039:]])
def test_a_damaged_shard_is_built_again(gammas, protons, damage):
    train(gammas, protons, "first.safetensors", max_epochs=1, **ON_CPU)
    for shard in shards():
        shard.write_bytes(damage(shard.read_bytes()))
    train(gammas, protons, "second.safetensors", max_epochs=1, **ON_CPU)
    assert Path("first.safetensors").read_bytes() == Path("second.safetensors").read_bytes()


@pytest.mark.parametrize("is_cut", [True, False])
def test_a_damaged_checkpoint_is_not_resumed(gammas, protons, monkeypatch, is_cut):
    train(gammas, protons, "unbroken.safetensors", **ON_CPU)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(module.TrainingModule, "test_figures", lambda *_: 1 / 0)
        train(gammas, protons, **ON_CPU)
    [checkpoint] = Path("gnn-store").glob("*.ckpt")
    data, half = bytearray(checkpoint.read_bytes()), checkpoint.stat().st_size // 2
    data[half : None if is_cut else half + 2000] = b"" if is_cut else bytes(2000)
    checkpoint.write_bytes(data)
    train(gammas, protons, "again.safetensors", **ON_CPU)
    assert Path("again.safetensors").read_bytes() == Path("unbroken.safetensors").read_bytes()


@pytest.mark.parametrize("architecture", ["showernet", "edgeconv"])
def test_energy_and_direction_need_no_background(gammas, run, architecture):
    options = dict(network_options=dict(width=8, layers=1)) if architecture == "edgeconv" else {}
    model = train(gammas, tasks=["energy", "direction"], architecture=architecture, **options)
    found = score_file(model, run)
    assert "GNN_prediction" not in found.colnames and found["GNN_is_valid"].any()
    for name in ("energy", "energy_uncert", "alt", "ang_distance_uncert"):
        assert (found[f"GNN_{name}"][found["GNN_is_valid"]] > 0).all()


@pytest.mark.parametrize("name, width, dropout", [("small", 48, 0.05), ("augmented", 150, 0.5)])
def test_the_recipes_for_few_events(gammas, protons, name, width, dropout):
    config = Path(ctapipe_gnn.__file__).parent / "resources" / "configs" / f"published_{name}.yaml"
    options = dict(architecture="tagconv", allowed_tels=STEREO, config=config, max_epochs=1)
    ctapipe_gnn.train(gammas, protons, "model.safetensors", **options)
    network = load_model("model.safetensors").network
    assert [layer.out_features for layer in network.tower] == [width] * 6
    assert {m.p for m in network.modules() if isinstance(m, torch.nn.Dropout)} == {dropout}


def test_augmentation_spans_the_nights_it_promises(gammas):
    with open_input(gammas) as reader:
        events = next(reader.chunks(layouts_of(reader.subarray, [1])[0])).events
    events = events.take(np.flatnonzero(np.diff(events.image_ptr)))
    before = events.charge.reshape(-1, 960).copy()
    settings = AugmentationSettings.none().replace(
        share=1, max_noise_factor=4, min_efficiency=0.7, max_dead_share=0.1
    )
    sky = np.full(len(before), 0.87), np.zeros(len(before))
    changed = augment(events, *sky, settings, np.random.default_rng(0))
    after, dark, bright = changed.events.charge.reshape(-1, 960), before < 5, before > 30
    noise = np.std(after, axis=1, where=dark) / np.std(before, axis=1, where=dark)
    assert noise.min() < 1.1 and 1.7 < noise.max() < 2.3
    assert 0.04 < changed.known.cameras["dead"].max() < 0.2
    bright &= after != 0
    expected = (before * bright * changed.light[:, None]).sum()
    assert after[bright].sum() == pytest.approx(expected, rel=0.03)


def test_training_fits_a_sky_correction_that_holds_the_cut(monkeypatch):
    monkeypatch.setattr(calibration, "_MIN_GAMMAS", 100)
    files = [write_dl1(sample_runs(p), f"{p}.h5", events=slice(1000)) for p in ("gamma", "proton")]
    model = train(*files, allowed_tels=STEREO, max_epochs=4)
    bright = write_dl1(sample_runs("gamma"), "bright.h5", events=slice(1000), nsb=3.5)

    def efficiency():
        dark, moon = (
            t["GNN_prediction"][t["GNN_is_valid"]]
            for t in (score_file(model, p) for p in (files[0], bright))
        )
        return np.mean(moon > np.quantile(dark, 0.2))

    corrected = efficiency()
    model.network.sky_correction.steps.zero_()
    assert abs(corrected - 0.8) < min(0.05, abs(efficiency() - 0.8))
