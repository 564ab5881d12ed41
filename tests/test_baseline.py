"""The baseline's configurations, run through ctapipe's own tools."""

from importlib.resources import files

import numpy as np
import pytest
from astropy.coordinates import angular_separation
from ctapipe.core import run_tool
from ctapipe.io import TableLoader
from ctapipe.tools.apply_models import ApplyModels
from ctapipe.tools.process import ProcessorTool
from ctapipe.tools.train_disp_reconstructor import TrainDispReconstructor
from ctapipe.tools.train_energy_regressor import TrainEnergyRegressor
from ctapipe.tools.train_particle_classifier import TrainParticleClassifier
from sklearn.metrics import roc_auc_score

from ctapipe_gnn.demo import sample_runs, write_dl1

CONFIGS = files("ctapipe_gnn") / "resources" / "baseline"
PRIMARIES = ("gamma", "proton")


def run_baseline(folder, name, n_events, process_options):
    """Array and telescope events of each primary, scored by the trees that learnt them."""

    def run(tool, *argv):
        run_tool(tool(), list(argv), cwd=folder)

    for primary in PRIMARIES:
        write_dl1(sample_runs(primary)[:1], folder / f"{primary}.dl1.h5", events=slice(n_events))
        paths = f"--input={primary}.dl1.h5", f"--output={primary}.h5"
        run(ProcessorTool, f"--config={CONFIGS / 'process.yaml'}", *paths, *process_options)

    trainings = {
        "classifier": (TrainParticleClassifier, "--signal=gamma.h5", "--background=proton.h5"),
        "energy": (TrainEnergyRegressor, "--input=gamma.h5"),
    }
    if name == "mono":
        trainings["disp"] = (TrainDispReconstructor, "--input=gamma.h5")
    for model, command in trainings.items():
        run(*command, f"--config={CONFIGS / name}.yaml", f"--output={model}.pkl")

    events = []
    for primary in PRIMARIES:
        models = [f"--reconstructor={model}.pkl" for model in trainings]
        run(ApplyModels, f"--input={primary}.h5", f"--output={primary}.dl2.h5", *models)
        with TableLoader(folder / f"{primary}.dl2.h5") as loader:
            events.append((loader.read_subarray_events(), loader.read_telescope_events()))
    return events


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    options = [f"--allowed-tels={tel_id}" for tel_id in (1, 2, 3, 4)]
    return run_baseline(tmp_path_factory.mktemp("stereo"), "stereo", 150, options)


@pytest.fixture(scope="module")
def mono(tmp_path_factory):
    options = ["--allowed-tels=5", "--no-write-showers"]
    return run_baseline(tmp_path_factory.mktemp("mono"), "mono", 200, options)


@pytest.mark.parametrize("name", ["stereo", "mono"])
def test_every_bright_image_is_scored(name, request):
    for _, images in request.getfixturevalue(name):
        bright = images[images["hillas_intensity"] >= 60]
        assert np.all(bright["BDT_tel_is_valid"] & bright["BDT_is_valid"])
        assert np.all(bright["BDTEnergy_is_valid"])
        if name == "stereo":  # also where there is no geometry to make features from
            assert not np.all(bright["HillasReconstructor_is_valid"])


@pytest.mark.parametrize("name", ["stereo", "mono"])
def test_trees_learn_type_and_energy(name, request):
    gammas, protons = (
        events[events["BDT_is_valid"]] for events, _ in request.getfixturevalue(name)
    )
    label = np.repeat([1, 0], [len(gammas), len(protons)])
    assert roc_auc_score(label, np.r_[gammas["BDT_prediction"], protons["BDT_prediction"]]) > 0.9
    assert np.median(np.abs(np.log(gammas["BDTEnergy_energy"] / gammas["true_energy"]))) < 0.25


def test_mono_trees_learn_the_direction(mono):
    gammas = mono[0][0]
    gammas = gammas[gammas["BDTDisp_is_valid"]]
    columns = "BDTDisp_az", "BDTDisp_alt", "true_az", "true_alt"
    error = angular_separation(*(gammas[name].quantity for name in columns))
    assert np.median(error.to_value("deg")) < 0.3
