"""Starting from a model, knowing a model, and datasets for notebooks."""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from astropy.table import Table
from ctapipe.io import read_table
from helpers import (
    QUICK,
    SHOWERS,
    STEREO,
    assert_refused,
    assert_same_scores,
    run_command,
    subarray_events,
    train,
)
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GCNConv, global_mean_pool

import ctapipe_gnn
from ctapipe_gnn import EventDataset, InputError, load_model, score_file
from ctapipe_gnn.evaluation.pictures import plot_training_curves
from ctapipe_gnn.networks import PyGNetwork, register_network
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.info import GNNInfoTool
from ctapipe_gnn.tools.train import TrainGNNTool

FORMAT_1 = Path(__file__).parent / "format_1"


def test_a_child_starts_from_its_parents_weights_and_keeps_its_showers(model, gammas, protons, run):
    parent = load_model(model)
    child = ctapipe_gnn.train(
        gammas, protons, start_from=model, max_epochs=1, learning_rate=0, seed=1
    )
    assert (child.record["parent"], child.options, child.tasks) == (
        parent.checksum,
        parent.options,
        parent.tasks,
    )
    assert child.layout.tel_ids.tolist() == STEREO
    assert np.isin(parent.seen_showers, child.seen_showers).all()
    # Its own seed would put seen showers into the test.
    assert child.record["events"]["test"] < parent.record["events"]["test"]
    found, expected = (score_file(each, run)["GNN_prediction"] for each in (child, parent))
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("parent", ["mono", "pretrained", FORMAT_1 / "showernet.safetensors"])
def test_a_model_is_adapted_to_another_camera(parent, models, gammas, protons, run):
    start = models(parent) if parent == "mono" else parent
    child = ctapipe_gnn.train(gammas, protons, start_from=start, allowed_tels=[5], max_epochs=1)
    assert child.mono and child.layout.tel_ids.tolist() == [5] and not child.is_start_only
    assert np.nanstd(score_file(child, run)["GNN_prediction"]) > 0


def test_pretrained_models_are_small_and_score_nothing(run):
    paths = list(
        (Path(ctapipe_gnn.__file__).parent / "resources" / "pretrained").glob("*.safetensors")
    )
    assert len(paths) == 2 and sum(path.stat().st_size for path in paths) < 5e6
    with pytest.raises(InputError, match="--from pretrained"):
        score_file(paths[0], run)


def test_a_parent_is_neither_overwritten_nor_of_another_network(model, gammas, protons, capsys):
    given = "--signal", gammas, "--background", protons, "--from", model
    assert_refused(
        capsys, run_command(TrainGNNTool, *given, "-o", model, "--overwrite"), "input", code_is=2
    )
    code = run_command(TrainGNNTool, *given, "-o", "m.safetensors", "--architecture=tagconv")
    assert_refused(capsys, code, "showernet")


def test_info_tells_what_a_model_is(model, capsys):
    assert run_command(GNNInfoTool, model, "--json") == 0
    about = json.loads(capsys.readouterr().out)
    assert [each["name"] for each in about["files"]] == ["gamma.dl1.h5", "proton.dl1.h5"]
    assert sum(each["n_events"] for each in about["files"]) == sum(about["events"].values())
    assert about["telescopes"][0]["tel_ids"] == STEREO
    assert about["zenith_ranges_deg"] == [pytest.approx([14.5, 24.2], abs=0.2)]
    for path in (model, FORMAT_1 / "tagconv.safetensors"):
        assert run_command(GNNInfoTool, path) == 0
        assert "tailcuts 7/4 p.e." in capsys.readouterr().out
    assert len(repr(load_model(model))) < 400 and not list(Path().iterdir())


def test_a_training_tells_its_epochs_and_curves_overlay(model, gammas, protons, capsys):
    given = "--signal", gammas, "--background", protons, "-o", "m.safetensors", *QUICK[1:]
    assert (
        run_command(TrainGNNTool, *given, "--max-epochs=2", "--logger=csv", "--logger=tensorboard")
        == 0
    )
    assert capsys.readouterr().err.count("validation loss") == 2
    logged = Table.read(next(Path("gnn-logs").rglob("metrics.csv")))
    np.testing.assert_allclose(logged["train_loss"], Table.read("m.curves.ecsv")["train_loss"])
    assert list(Path("gnn-logs").rglob("events.out.tfevents.*"))
    losses = plot_training_curves(model, "m.curves.ecsv").axes[0]
    assert [len(line.get_xdata()) for line in losses.lines if "train" in line.get_label()] == [6, 2]


def test_several_models_are_applied_in_one_pass(models, run, capsys):
    paths = dict(A=models("stereo"), B=models("hybrid"), C=models("mono"))
    given = [f"--model={path}" for path in paths.values()] + ["-i", run, "--output-dir", "dl2"]
    assert_refused(capsys, run_command(ApplyGNNTool, *given), "--prefix")
    for outcome in ("1 written", "1 skipped"):
        assert (
            run_command(
                ApplyGNNTool, *given, *(f"--prefix={name}" for name in paths), "--chunk-size=7"
            )
            == 0
        )
        assert outcome in capsys.readouterr().out
    table = subarray_events("dl2/run.dl2.h5")
    for name, path in paths.items():
        own = Table({f"GNN_{n}": table[f"{name}_{n}"] for n in ("is_valid", "prediction")})
        assert_same_scores(own, score_file(path, run), 1e-5)


@pytest.mark.parametrize("name", ["stereo", "tagconv"])
def test_a_model_scores_batches_as_it_scores_files(models, name, run):
    model = load_model(models(name))
    data, expected = EventDataset(run, model=model), score_file(model, run)
    expected = expected[expected["GNN_is_valid"]]
    batch = next(iter(DataLoader(data, len(data), shuffle=True)))
    found = model.predict(batch)
    found.sort(["obs_id", "event_id"])
    assert found["event_id"].tolist() == expected["event_id"].tolist()
    for column in found.colnames[3:]:
        np.testing.assert_allclose(found[column], expected[column], 1e-4, 1e-5)
    embedded = model.embed(batch)
    logit = model.network.heads(torch.tensor(np.array(embedded["embedding"])))["logit"].detach()
    np.testing.assert_allclose(logit.sigmoid(), model.predict(batch)["GNN_prediction"], atol=1e-2)
    assert model.predict(data[0])["event_id"] == expected["event_id"][0]
    with pytest.raises(InputError, match="model="):
        model.predict(EventDataset(run, allowed_tels=STEREO)[0])


def test_the_dataset_keeps_events_whole_and_showers_apart(gammas, protons):
    data = EventDataset(gammas, protons, allowed_tels=STEREO)
    parts = [next(iter(DataLoader(part, len(part)))) for part in data.split(0.2, 0.2)]
    energies = [set(part.true_energy.tolist()) for part in parts]
    assert sum(map(len, energies)) == len(set.union(*energies)) and sum(map(len, parts)) == len(
        data
    )

    batches = list(DataLoader(pickle.loads(pickle.dumps(data)), 64, num_workers=2))
    assert sum(map(len, batches)) == len(data)
    batch, truth = batches[0], read_table(gammas, SHOWERS)
    assert torch.equal(batch.image[batch.edge_index[0]], batch.image[batch.edge_index[1]])
    assert torch.equal(torch.arange(64).repeat_interleave(batch.n_images)[batch.image], batch.batch)
    first = truth[
        (truth["obs_id"] == int(batch.obs_id[0])) & (truth["event_id"] == int(batch.event_id[0]))
    ]
    assert batch.true_energy[0] == pytest.approx(first["true_energy"][0]) and batch.y.all()
    with pytest.raises(InputError):
        EventDataset(protons, gammas)


def test_an_own_lazy_network_learns_the_direction(gammas, protons, run):
    @register_network("lazy_gcn")
    class Lazy(PyGNetwork):
        graph_style = "lattice"

        def __init__(self, n_telescopes, tasks):
            super().__init__(tasks, 8)
            self.layer, self.of_image = GCNConv(-1, 8), torch.nn.LazyLinear(8)

        def embed_graphs(self, data):
            x = self.layer(torch.cat([data.x, data.pos], dim=1), data.edge_index)
            return (global_mean_pool(x, data.batch) + self.of_image(data.image_x)).tanh()

    options = dict(architecture="lazy_gcn", network_options={}, tasks=["direction"], max_epochs=5)
    model = train(gammas, protons, "own.safetensors", allowed_tels=STEREO, **options)
    table = score_file("own.safetensors", run)
    assert_same_scores(table, score_file(model, run))
    assert (
        np.nanmedian(np.abs(np.array(table["GNN_alt"] - read_table(run, SHOWERS)["true_alt"])))
        < 0.2
    )


def test_the_public_calls_show_their_signatures():
    assert "output" in inspect.signature(ctapipe_gnn.train).parameters
    for name in ctapipe_gnn.__all__:
        value = getattr(ctapipe_gnn, name)
        for function in filter(inspect.isfunction, [value, *vars(value).values()]):
            inspect.signature(function)  # raises for a name that only type checkers import
