"""Small files and small models, made once."""

from pathlib import Path

import pytest
from helpers import SMALL, STEREO

import ctapipe_gnn
from ctapipe_gnn.demo import sample_runs, write_dl1


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="session")
def gammas(folder):
    return write_dl1(sample_runs("gamma"), folder / "gamma.dl1.h5", events=slice(400))


@pytest.fixture(scope="session")
def protons(folder):
    return write_dl1(sample_runs("proton"), folder / "proton.dl1.h5", events=slice(400))


@pytest.fixture(scope="session")
def run(folder):
    """60 events of two runs, none of which a model was trained on."""
    return write_dl1(sample_runs("gamma"), folder / "run.dl1.h5", events=slice(500, 530))


@pytest.fixture(scope="session")
def models(folder, gammas, protons):
    """The path of a model by its name, trained when first asked for."""
    every_task = ["particle_type", "energy", "direction"]
    published = dict(allowed_tels=STEREO, network_options=dict(width=16, layers=2), max_epochs=2)
    recipes = dict(
        stereo=dict(SMALL, allowed_tels=STEREO, tasks=every_task, max_epochs=6),
        hybrid=SMALL,
        reducing=dict(SMALL, allowed_tels=STEREO, tasks=every_task, reduction_threshold_pe=8),
        mono=dict(SMALL, allowed_tels=STEREO, mono=True, tasks=every_task),
        tagconv=dict(published, architecture="tagconv"),
        edgeconv=dict(published, architecture="edgeconv"),
    )

    def trained(name):
        path = folder / f"{name}.safetensors"
        if not path.exists():
            ctapipe_gnn.train(gammas, protons, path, accelerator="cpu", **recipes[name])
        return path

    return trained


@pytest.fixture(scope="session")
def model(models):
    return models("stereo")


@pytest.fixture(scope="session")
def scores(model, run):
    return ctapipe_gnn.score_file(model, run)


@pytest.fixture(scope="session")
def real_files():
    path = Path(__file__).parents[2] / "shared" / "real_files"
    if not path.is_dir():
        pytest.skip("needs other projects' files in ../shared/real_files")
    return path
