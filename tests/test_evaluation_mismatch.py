import numpy as np
import pytest
from evaluation_files import DL2, made_up, without, write
from scipy.stats import ks_2samp

from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.evaluation.mismatch import compare_nodes, ks_distance
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate


def against(tmp_path, observed):
    contents = made_up(0), made_up(101), without(observed, "simulation")
    paths = [write(tmp_path / f"{index}.h5", each) for index, each in enumerate(contents)]
    return evaluate(*paths, Options(samples=2))


def test_distance_equals_scipy():
    first, second = np.random.default_rng(0).normal([[0], [0.3]], 1, (2, 500)).round(1)
    assert ks_distance(first, second) == pytest.approx(ks_2samp(first, second).statistic)


@pytest.mark.filterwarnings("error::ctapipe_gnn.errors.MismatchWarning")
def test_another_run_of_the_same_kind_agrees(tmp_path):
    observed = made_up(101, reuse=1, seed=1)
    observed[f"{DL2}/classification/GNN"]["GNN_size"][:400] = 20  # too faint to be scored
    observed[f"{DL2}/classification/GNN"]["GNN_is_valid"][:400] = False
    observed[f"{DL2}/particle_type/BDT"]["BDT_is_valid"][:400] = False
    report = against(tmp_path, observed)
    quantities = ["noise", "size", "gammaness of BDT", "gammaness of GNN"]
    assert report.tables["observed"]["quantity"].tolist() == quantities
    assert any("node features are left out" in note for note in report.notes)


def test_more_noise_and_shifted_scores_are_flagged(tmp_path):
    observed = without(made_up(101, reuse=1, seed=1), "BDT")
    observed[f"{DL2}/classification/GNN"]["GNN_noise"] *= 1.2
    observed[f"{DL2}/classification/GNN"]["GNN_prediction"] **= 0.5
    with pytest.warns(MismatchWarning, match="in: noise, gammaness of GNN.$"):
        report = against(tmp_path, observed)
    assert any("no gammaness of BDT" in note for note in report.notes)


def test_a_brighter_sky_shows_in_the_images(tmp_path):
    simulated, dark, bright = (
        write_dl1(
            sample_runs("proton")[:1], tmp_path / f"{i}.h5", events=slice(300), nsb=nsb, seed=i
        )
        for i, nsb in enumerate([1, 1, 3])
    )

    def differing(observed):
        comparisons = compare_nodes([simulated], [observed], Options(), [])
        assert len(comparisons) > 2
        return [each.name for each in comparisons if each.figures()["mismatch"]]

    assert differing(dark) == []
    assert "noise" in differing(bright)
