"""Weights of runs that differ, and results that must not be compared."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import vstack
from ctapipe.tools.process import ProcessorTool
from evaluation_files import RUNS, TRUTH, made_up, without, write
from helpers import FIXED_POINTING, edited, fill, run_command

from ctapipe_gnn import InputError, apply_file
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.evaluation.events import read_events
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate
from ctapipe_gnn.evaluation.weights import spectral_weights


def weights(paths, role="signal"):
    events = read_events(paths := [Path(path) for path in paths], role, Options())
    return events, spectral_weights(events, paths)


def test_runs_without_events_count_as_thrown():
    content = made_up(0)
    _, alone = weights([write("a.h5", content)])
    empty = content[RUNS].copy()
    empty["obs_id"] += 1
    merged = write("b.h5", content | {RUNS: vstack([content[RUNS], empty])})
    for paths in ([merged], ["a.h5", write("c.h5", {RUNS: empty})]):
        np.testing.assert_allclose(weights(paths)[1], alone / 2)


@pytest.mark.parametrize(("primary", "role"), [(0, "signal"), (101, "background")])
def test_a_run_in_a_smaller_cone_and_area_changes_no_rate(primary, role):
    def run(name, cone, radius, seed, n=20_000):
        content, rng = made_up(primary, n, reuse=1, seed=seed), np.random.default_rng(9 + seed)
        offset, turn = cone * np.sqrt(rng.random(n)), rng.uniform(0, 360, n)
        sky = SkyCoord(0 * u.deg, 88 * u.deg).directional_offset_by(turn * u.deg, offset * u.deg)
        content[TRUTH].update(
            dict(true_alt=sky.dec.to(u.deg).value * u.deg, true_az=sky.ra.deg * u.deg)
        )
        content[TRUTH]["true_core_x"] = radius * np.sqrt(rng.random(n)) * u.m
        settings = dict(max_viewcone_radius=cone * u.deg, max_scatter_range=radius * u.m)
        settings.update(min_alt=88 * u.deg, min_az=0 * u.deg)
        content[RUNS].update({name: u.Quantity([value]) for name, value in settings.items()})
        return write(name, without(content, "/dl2"))

    wide, narrow = run("wide.h5", 5, 600, 0), run("narrow.h5", 2.5, 300, 1)
    rates = []
    for events, weight in (weights([wide], role), weights([wide, narrow], role)):
        is_near = events["true_core_x"] < 300
        rates.append([weight[is_near].sum(), weight[~is_near].sum()])
    np.testing.assert_allclose(rates[1], rates[0], rtol=0.04)


def test_a_file_cut_by_max_events_cannot_be_weighted():
    source = write_dl1(sample_runs("gamma")[:1], "in.h5", events=slice(400))
    arguments = [
        "-i",
        source,
        "--overwrite",
        "--no-write-parameters",
        "--write-images",
        "-t",
        1,
        "-t",
        5,
    ]
    assert run_command(ProcessorTool, *arguments, "-o", "whole.h5") == 0
    assert run_command(ProcessorTool, *arguments, "-o", "cut.h5", "--max-events=100") == 0
    assert weights(["whole.h5"])[1].min() > 0
    with pytest.raises(InputError, match="not read to its end"):
        weights(["cut.h5"])
    with edited(source) as file:
        file.remove_node("/simulation/service/shower_distribution")
    with pytest.raises(InputError, match="not read to its end"):
        weights([file.filename])


def test_scores_of_two_models_are_not_compared(models, run, protons):
    apply_file(models("stereo"), run, "g.h5")
    apply_file(models("hybrid"), protons, "p.h5")
    with pytest.raises(InputError, match="different models under the prefix 'GNN'"):
        evaluate("g.h5", "p.h5")


def test_data_at_another_zenith_angle_are_reported(model, run, protons):
    for source, name in ((run, "g.h5"), (protons, "p.h5")):
        apply_file(model, source, name, write_images=False)
    with edited("p.h5") as file:
        for table in file.get_node(FIXED_POINTING):
            fill(table, "telescope_pointing_altitude", np.deg2rad(55))
    with pytest.warns(MismatchWarning, match="zenith angle"):
        report = evaluate("g.h5", "p.h5", file.filename, Options(samples=5))
    assert report.tables["observed"][0]["observed_median"] == pytest.approx(35)
