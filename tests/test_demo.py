"""ctapipe-gnn-demo, shrunk."""

import re

import numpy as np
import pytest
from ctapipe.core import run_tool
from ctapipe.io import TableLoader
from matplotlib.image import imread
from sklearn.metrics import roc_auc_score

from ctapipe_gnn.demo import comparison
from ctapipe_gnn.tools.demo import DemoTool


def read_events(path):
    with TableLoader(path) as loader:
        return loader.read_subarray_events()


def test_demo_compares_both_on_unseen_showers(tmp_path, capsys):
    assert run_tool(DemoTool(), ["--events=250", "--max-time=3"], cwd=tmp_path) == 0
    printed, folder = capsys.readouterr().out, tmp_path / "gnn-demo"
    assert "shower library" in printed
    assert sorted(path.name for path in folder.iterdir()) == sorted(comparison.OUTPUTS)
    assert imread(folder / "roc.png").std() > 0

    samples = []
    for primary in ("gamma", "proton"):
        events = read_events(folder / f"test_{primary}.dl2.h5")
        trained = read_events(folder / f"train_{primary}.dl1.h5")
        assert set(events["obs_id"]).isdisjoint(trained["obs_id"])
        samples.append(events[events["GNN_is_valid"] & events["BDT_is_valid"]])
    gammas, protons = samples
    assert f"{len(gammas)} gammas and {len(protons)} protons" in printed
    label = np.repeat([1, 0], [len(gammas), len(protons)])
    for prefix in ("GNN", "BDT"):
        scores = np.r_[gammas[f"{prefix}_prediction"], protons[f"{prefix}_prediction"]]
        [figure] = re.findall(rf"{prefix} +AUROC (\S+)", printed)
        assert float(figure) == pytest.approx(roc_auc_score(label, scores), abs=1e-4)


def test_earlier_results_survive_a_refusal_and_a_failure(tmp_path, monkeypatch):
    def fail(*args):
        raise OSError("disk full")

    monkeypatch.setattr(comparison, "score_with_trees", fail)
    plot = tmp_path / "out" / "roc.png"
    plot.parent.mkdir()
    plot.write_text("old")
    argv = ["--output=out", "--events=100"]
    assert run_tool(DemoTool(), argv, cwd=tmp_path, raises=False) == 2
    assert run_tool(DemoTool(), [*argv, "--overwrite"], cwd=tmp_path, raises=False) == 1
    assert list(plot.parent.iterdir()) == [plot]
    assert plot.read_text() == "old"
