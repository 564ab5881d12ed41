import subprocess
import sys

import numpy as np
import pytest
from sklearn import metrics as sk

from ctapipe_gnn.errors import InputError
from ctapipe_gnn.evaluation import metrics
from ctapipe_gnn.evaluation.resolution import quantile_error


def scores(decimals=10, n=400):
    rng = np.random.default_rng(1)
    return rng.normal(1.5, 1, n).round(decimals), rng.normal(0, 1, 2 * n).round(decimals)


def sklearn_figures(signal, background, weight=None):
    label = np.repeat([1, 0], [len(signal), len(background)])
    score = np.nan_to_num(np.r_[signal, background], nan=-100)
    fpr, tpr, _ = sk.roc_curve(label, score, sample_weight=weight)
    return sk.roc_auc_score(label, score, sample_weight=weight), *np.interp([0.5, 0.8], tpr, fpr)


@pytest.mark.parametrize("decimals", [0, 2, 10])
@pytest.mark.parametrize("weighted", [False, True])
def test_figures_equal_scikit_learn(decimals, weighted):
    signal, background = scores(decimals)
    signal[::9] = background[::7] = np.nan
    weight = np.random.default_rng(2).exponential(size=1200) if weighted else None
    weights = np.split(weight, [400]) if weighted else ()
    ours = [
        metrics.auroc(signal, background, *weights),
        *(metrics.passing_at(signal, background, each, *weights) for each in (0.5, 0.8)),
    ]
    np.testing.assert_allclose(ours, sklearn_figures(signal, background, weight))


@pytest.mark.parametrize("decimals", [0, 10])
def test_bootstrap_equals_resampling_showers_with_scikit_learn(decimals):
    signal, background = scores(decimals, n=200)
    rng = np.random.default_rng(3)
    showers = rng.integers(100, size=200), rng.integers(150, size=400)
    weights = rng.uniform(0.5, 2, 200), rng.uniform(0.5, 2, 400)
    ours = metrics.bootstrap(signal, background, *showers, *weights)
    theirs = []
    for _ in range(300):
        drawn = [np.bincount(rng.integers(n, size=n), minlength=n) for n in (100, 150)]
        weight = np.concatenate([d[s] * w for d, s, w in zip(drawn, showers, weights)])
        theirs.append(sklearn_figures(signal, background, weight))
    ours, theirs = np.vstack(ours), np.transpose(theirs)
    assert ours.shape == (3, 1000)
    np.testing.assert_allclose(ours.std(axis=1), theirs.std(axis=1), rtol=0.15)
    assert (abs(ours.mean(axis=1) - theirs.mean(axis=1)) < 0.25 * theirs.std(axis=1)).all()


def test_reusing_showers_does_not_shrink_the_error():
    once = [*scores(), np.arange(400), np.arange(800)]
    reused = [np.repeat(each, 9) for each in once]
    by_shower = metrics.bootstrap(*reused)
    np.testing.assert_allclose(np.vstack(by_shower), np.vstack(metrics.bootstrap(*once)))
    by_event = metrics.bootstrap(*reused[:2], np.arange(3600), np.arange(7200))
    assert by_shower.auroc.std() / by_event.auroc.std() == pytest.approx(3, rel=0.15)


def test_samples_of_two_classifiers_are_paired():
    (signal, background), showers = scores(), (np.arange(400), np.arange(800))
    fine = metrics.bootstrap(signal, background, *showers).auroc
    coarse = metrics.bootstrap(signal.round(1), background.round(1), *showers).auroc
    assert np.std(fine - coarse) < 0.1 * np.std(fine)


def test_limit_counts_showers():
    assert metrics.passing_limit(np.arange(1000)) == pytest.approx(3e-3, rel=0.01)
    assert metrics.passing_limit(np.arange(1000) // 10) == pytest.approx(3e-2, rel=0.02)
    assert metrics.passing_limit([0, 1, 2], [1, 0, 0]) == pytest.approx(0.95)


def test_shower_ids():
    ids = metrics.shower_ids([1.0, 2.0, 1.0, 1.0], [70, 70, 70, 71])
    assert ids[0] == ids[2]
    assert sorted(set(ids)) == [0, 1, 2]


def test_quality_factor():
    np.testing.assert_allclose(metrics.quality_factor([0.5, 0.1], [0.01, 0]), [5, np.nan])


def test_one_class_is_refused():
    with pytest.raises(InputError, match="both signal and background"):
        metrics.auroc([0.5], [])


def test_metrics_import_neither_ctapipe_nor_torch():
    code = (
        "import sys, ctapipe_gnn.evaluation.metrics;"
        "assert not {'ctapipe', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_error_of_a_quantile_counts_showers():
    rng, shower = np.random.default_rng(0), np.arange(2000) // 10
    samples = rng.normal(size=(300, 200))[:, shower] + rng.normal(0, 0.3, (300, 2000))
    errors = [quantile_error(values, shower, 0.68) for values in samples]
    assert np.mean(errors) == pytest.approx(np.quantile(samples, 0.68, axis=1).std(), rel=0.15)
