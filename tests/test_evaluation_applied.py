"""The report on files that a trained model wrote."""

import numpy as np
import pytest
from ctapipe.io import TableLoader
from sklearn.metrics import roc_auc_score

from ctapipe_gnn import apply_file
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import InputError
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate


@pytest.fixture(scope="module")
def applied(model, tmp_path_factory):
    """Gammas and protons, of which the model has seen a part."""
    folder, paths = tmp_path_factory.mktemp("applied"), []
    for primary in ("gamma", "proton"):
        dl1 = write_dl1(sample_runs(primary), folder / f"{primary}.h5", events=slice(330, 530))
        paths.append(folder / f"{primary}.dl2.h5")
        apply_file(model, dl1, paths[-1], device="cpu")
    return paths


def test_the_report_agrees_with_ctapipes_reading(applied, model):
    report = evaluate(*applied, applied[1], Options(samples=10, model=model))
    scores = []
    for path, counts in zip(applied, report.tables["events"]):
        with TableLoader(path) as loader:
            events = loader.read_subarray_events()
        assert 0 < counts["trained_on"] == events["GNN_trained_on"].sum()
        scores.append(events["GNN_prediction"][events["GNN_is_valid"] & ~events["GNN_trained_on"]])
    label = np.repeat([1, 0], [len(each) for each in scores])
    expected = roc_auc_score(label, np.concatenate(scores))
    assert report.tables["classifiers"]["auroc"][0] == pytest.approx(expected)
    cuts = report.tables["cuts"]
    [cut] = cuts["cut"][(cuts["selection"] == "all") & (cuts["efficiency"] == 0.8)]
    assert np.mean(scores[0] >= cut) == pytest.approx(0.8, abs=1 / len(scores[0]))
    assert report.tables["migration"]["n_events"].sum() == len(scores[0])
    rows = report.tables["energy"][report.tables["energy"]["selection"] == "all"]
    assert 0 < rows["n_events"][rows["subset"] == "offset"].sum() <= len(scores[0])
    assert list(report.selected) == ["all", "preselected"]
    assert {"classes", "energy", "direction"} < set(report.tables)
    assert "noise" in report.tables["observed"]["quantity"] and report.cameras


def test_swapped_classes_are_refused(applied):
    with pytest.raises(InputError, match="swapped"):
        evaluate(*applied[::-1])


def test_a_damaged_model_is_refused(applied):
    with pytest.raises(InputError, match="model"):
        evaluate(*applied, applied[1], Options(samples=2, model=applied[0]))
