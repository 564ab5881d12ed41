"""Measuring a night, mending it, and matching simulations to it."""

from dataclasses import replace
from pathlib import Path

import faults
import numpy as np
import pytest
import tables
from astropy.table import Table
from ctapipe.core import run_tool
from ctapipe.io import read_table, write_table
from ctapipe.tools.process import ProcessorTool
from helpers import (
    SMALL,
    STEREO,
    TRIGGER,
    assert_refused,
    assert_same_scores,
    change_subarray,
    edited,
    rewrite,
    run_command,
    set_times,
    stage_arguments,
    subarray_events,
    switch_off,
)

import ctapipe_gnn
from ctapipe_gnn import InputError, Scorer, apply_file, load_model, match_night, score_file
from ctapipe_gnn.demo import sample_runs, write_dl1
from ctapipe_gnn.errors import MismatchWarning
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.page import write_page
from ctapipe_gnn.evaluation.report import evaluate
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.nights import periods
from ctapipe_gnn.nights.absolute_light import seconds_observed
from ctapipe_gnn.nights.changes import Changes, unchanged_cameras, unchanged_pixels
from ctapipe_gnn.nights.correction import fit_correction
from ctapipe_gnn.nights.imposing import impose
from ctapipe_gnn.nights.night_file import load_night
from ctapipe_gnn.nights.state import Estimate
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.match import MatchGNNTool

STATES = "/dl2/monitoring/telescope/night/GNN"
ALL = faults.blur, faults.dim_mirror, faults.afterpulses, faults.stars, faults.dead_pixels


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A model that is large enough to measure blur, and runs that it has not seen."""
    folder, paths = tmp_path_factory.mktemp("nights"), {}
    for primary in ("gamma", "proton"):
        for name, run in zip((f"train_{primary}", primary), sample_runs(primary)):
            paths[name] = write_dl1([run], folder / f"{name}.h5", events=slice(4000))
    options = dict(SMALL, max_epochs=4, test_share=0, validation_share=0.05)
    paths["model"], tasks = folder / "model.safetensors", ["particle_type", "energy"]
    training = paths["train_gamma"], paths["train_proton"], paths["model"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ctapipe_gnn.training.nights._SETS", (150, 250, 5))
        ctapipe_gnn.train(*training, allowed_tels=STEREO, tasks=tasks, **options)
    paths["run"] = faults.with_faults(paths["proton"], folder / "run.h5", *ALL, observed=True)
    paths["night"] = folder / "night.yaml"
    match_night(paths["model"], paths["run"], paths["train_proton"], paths["night"], light=0.95)
    return paths


def states_of(files, path, **options):
    apply_file(files["model"], path, "out.h5", write_images=False, overwrite=True, **options)
    return {n: read_table("out.h5", f"{STATES}/tel_{n:03d}")[0] for n in STEREO}


def streamed(model, path, **options):
    """Scores as the stage makes them of raw data, where it cannot look ahead."""
    with open_input(path) as reader:
        scorer = Scorer(load_model(model), reader.subarray, **options)
        parts = [scorer(*chunk).by_event for chunk in reader.chunks(scorer.layout, 50)]
    scorer.monitor.follow_stream()
    return Table({f"GNN_{n}": np.concatenate([part[n] for part in parts]) for n in parts[0]})


@pytest.mark.parametrize("primary", ["gamma", "proton"])
def test_each_fault_is_measured_whatever_the_particles(files, primary):
    states = states_of(files, faults.with_faults(files[primary], "night.h5", *ALL))
    for tel_id, state in states.items():
        assert np.flatnonzero(state["pixel_noise"] < 0.7).tolist() == sorted(
            faults.DEAD + faults.FILLED
        )
        assert np.flatnonzero(state["pixel_noise"] > 1).tolist() == faults.STARS
        assert state["noise"] == pytest.approx(1.0, abs=0.06)
        assert state["blur"] == pytest.approx(0.15, abs=0.045)
        assert state["afterpulses"] == pytest.approx(0.0007, abs=0.0003)
        assert state["light"] == pytest.approx(
            faults.LIGHT[tel_id] / 0.95, abs=2.5 * state["light_error"] + 0.01
        )


def test_gains_and_delays_are_measured_for_each_pixel(files):
    state = states_of(files, faults.with_faults(files["proton"], "n.h5", faults.miscalibration))[1]
    assert np.corrcoef(state["pixel_gain"], faults.GAIN)[0, 1] > 0.9
    assert np.corrcoef(state["pixel_delay"], faults.DELAY)[0, 1] > 0.6
    assert state["gain_spread"] == pytest.approx(0.08, abs=0.025)


def test_the_trainings_night_changes_nothing(files):
    for primary in ("gamma", "proton"):
        unmended = streamed(files["model"], files[primary])
        assert_same_scores(score_file(files["model"], files[primary]), unmended, 1e-5)


def test_mending_brings_scores_back_and_does_not_depend_on_chunks(files):
    night = faults.with_faults(files["gamma"], "night.h5", faults.stars, faults.dead_pixels)
    plain = load_model(files["model"])
    plain.baseline = None
    mended, unmended = score_file(files["model"], night), score_file(plain, night)
    assert_same_scores(score_file(files["model"], night, chunk_size=333), mended, 1e-5)
    truth = score_file(files["model"], files["gamma"])
    misses = [
        np.nanmean(np.abs(np.log(t["GNN_energy"] / truth["GNN_energy"])))
        for t in (mended, unmended)
    ]
    assert misses[0] < 0.8 * misses[1]
    np.testing.assert_array_equal(mended["GNN_size"], unmended["GNN_size"])


def test_a_long_run_is_measured_again(files, monkeypatch):
    def later_fault(table, *_):
        table["image"][len(table["image"]) // 3 :, 7] = 0

    monkeypatch.setattr(periods, "PERIOD_EVENTS", 1200)
    monkeypatch.setattr(periods.Meter, "sample_pixels", 1_500_000)
    states_of(files, faults.with_faults(files["proton"], "night.h5", later_fault))
    assert (read_table("out.h5", f"{STATES}/tel_001")["pixel_noise"][:2, 7] == [1, 0]).all()


def test_reduced_images_are_measured_on_pedestal_events(files):
    trigger = read_table(files["proton"], TRIGGER)
    pedestals = trigger["event_id"][::10]

    def reduce(table, *_):
        is_pedestal = np.isin(table["event_id"], pedestals)
        table["image"][table["image"] < 3] = 0
        table["image"][is_pedestal] = np.random.default_rng(0).normal(
            0.5, 1.3, table["image"][is_pedestal].shape
        )

    def retype(rows):
        rows["event_type"][::10] = 2
        return rows

    with edited(faults.with_faults(files["proton"], "night.h5", reduce)) as file:
        rewrite(file.get_node(TRIGGER), retype)
    with pytest.warns(MismatchWarning):
        state = states_of(files, file.filename, allow_mismatch=True)[1]
    assert (state["noise"], state["bias"]) == pytest.approx((1.3, 0.5), abs=0.04)


def test_a_camera_beyond_mending_is_refused_with_the_cause(files):
    def kill(table, *_):
        table["image"][:, ::4] = 0

    with pytest.raises(InputError, match=r"telescope \d, which has 2\d% dead pixels"):
        score_file(files["model"], faults.with_faults(files["gamma"], "night.h5", kill))


def test_the_correction_keeps_cuts_and_order():
    rng = np.random.default_rng(0)
    usual, logit = rng.normal(3, 2, (2, 30_000))
    conditions = np.zeros((30_000, 7))
    conditions[:, 0], conditions[:, 2] = rng.lognormal(5, 1, 30_000), rng.random(30_000)
    correct = fit_correction(
        usual, conditions[:, 0], logit * (1 - conditions[:, 2] / 2) - conditions[:, 2], conditions
    )
    conditions[:, 0], conditions[:, 2] = 150, 0.8
    corrected = correct(0.6 * logit - 0.8, conditions)
    assert np.mean(corrected > np.quantile(usual, 0.2)) == pytest.approx(0.8, abs=0.02)
    assert np.array_equal(corrected.argsort(), logit.argsort())
    conditions[:, 2] = 0
    np.testing.assert_allclose(correct(logit, conditions), logit, atol=1e-12)


def test_the_tool_names_what_differs(files, capsys):
    given = "-m", files["model"], "--observed", files["run"], "--background", files["train_proton"]
    assert run_command(MatchGNNTool, *given, "-o", "night.yaml") == 0
    words = capsys.readouterr().out
    for cause in ("not measured", "dead", "stars", "afterpulses", "blurred", "mean light"):
        assert cause in words
    assert_refused(
        capsys, run_command(MatchGNNTool, *given, "-o", "night.yaml"), "--overwrite", code_is=2
    )
    assert_refused(
        capsys, run_command(MatchGNNTool, *given, "-o", "n.yaml", "--light=90"), "0.9 for"
    )
    quiet = match_night(files["model"], files["proton"], files["train_proton"])
    assert ctapipe_gnn.describe_night(quiet).count("no difference found") == 4


def test_the_light_comes_from_rates_or_from_muons(files):
    paths = []
    for light in (1, 0.8):
        source = write_dl1(sample_runs("proton")[1:], "p.h5", efficiency=light)
        with edited(source, f"{light}.h5") as file:
            set_times(file, np.arange(file.get_node(TRIGGER).nrows) / 300)
            rings = Table(dict(obs_id=np.full(50, 2002)))
            rings["muonefficiency_optical_efficiency"] = light * np.linspace(0.15, 0.25, 50)
            write_table(rings, file, "/dl1/event/telescope/muon/tel_001")
        paths.append(file.filename)
    by_rate = match_night(files["model"], paths[1], files["train_proton"], reference=paths[0])
    assert by_rate.periods[0].light.value == pytest.approx(0.8, abs=0.03)
    by_muons = match_night(files["model"], paths[1], paths[0])
    assert by_muons.periods[0].light.value == pytest.approx(0.8, abs=1e-3)
    assert "rate" in by_rate.light_source and "muon" in by_muons.light_source
    with pytest.raises(InputError, match="times"):
        match_night(files["model"], files["run"], paths[0], reference=paths[0])
    three = switch_off(paths[0], 2, np.ones(len(read_table(paths[0], TRIGGER)), bool))
    with pytest.raises(InputError, match="Telescope 2 was off in only one"):
        match_night(files["model"], three, paths[0], reference=paths[0])


def test_neither_a_pause_nor_a_lost_clock_adds_to_the_time_of_a_rate():
    times = 1.6e9 + np.r_[0:1000, 2000:3000] / 10
    assert seconds_observed(np.r_[times, 0]) == pytest.approx(200, abs=0.3)


def test_imposed_simulations_are_like_the_true_night_and_reproducible(files):
    imposed = score_file(files["model"], files["gamma"], night=files["night"])
    assert_same_scores(
        score_file(files["model"], files["gamma"], night=files["night"], chunk_size=99),
        imposed,
        1e-5,
    )
    assert_same_scores(streamed(files["model"], files["gamma"], night=files["night"]), imposed)
    night = faults.with_faults(files["gamma"], "night.h5", *ALL)
    true, plain = score_file(files["model"], night), score_file(files["model"], files["gamma"])
    assert imposed["GNN_is_valid"].sum() == pytest.approx(true["GNN_is_valid"].sum(), rel=0.03)
    ratios = [
        np.nanmedian(np.array(t["GNN_energy"] / true["GNN_energy"])) for t in (imposed, plain)
    ]
    assert ratios[0] == pytest.approx(1, abs=0.035) and ratios[1] > ratios[0] + 0.04
    with pytest.warns(MismatchWarning, match="night of their own"):
        assert_same_scores(score_file(files["model"], night, night=files["night"]), true)


def test_an_imposed_sky_keeps_the_tail_of_a_peak_seeking_extractor(run):
    with open_input(run) as reader:
        events = next(reader.chunks(layouts_of(reader.subarray, STEREO)[0])).events
    rng, n_images = np.random.default_rng(0), len(events.telescope)

    def extracted(rate):
        """The largest sum of 5 among 25 samples of sky, over its mean."""
        photons = rng.poisson(rate, (len(events.charge), 25))
        trace = rng.normal(photons - rate, np.sqrt(0.16 * photons + 0.02))
        return np.lib.stride_tricks.sliding_window_view(trace, 5, axis=1).sum(axis=2).max(axis=1)

    dark, bright = extracted(0.1), extracted(0.3)
    cameras, tails = unchanged_cameras(n_images), []
    cameras["noise"], cameras["sky"] = dark.std(), bright.var() - dark.var()
    cameras["bias"] = bright.mean() - dark.mean()
    for offset in (0, dark.mean()):  # without its pedestal, it passes for another extractor
        events.charge[:] = dark - offset
        pedestal, seeds = np.full(n_images, dark.mean() - offset), np.arange(n_images, dtype="u8")
        impose(events, Changes(cameras, unchanged_pixels(0)), pedestal, seeds)
        tails.append(np.quantile(events.charge + offset, 0.999) / np.quantile(bright, 0.999))

    assert abs(tails[0] - 1) < min(0.03, abs(tails[1] - 1))


def test_a_stream_needs_the_night_file(files):
    expected = score_file(files["model"], files["run"])
    assert_same_scores(streamed(files["model"], files["run"], night=files["night"]), expected)
    with pytest.warns(MismatchWarning, match="ctapipe-match-gnn"):
        followed = streamed(files["model"], files["run"])
    assert followed["GNN_is_valid"][:50].any() and not followed["GNN_is_valid"][1000:].any()


def test_the_stage_measures_a_dl1_file_ahead(files):
    night = faults.with_faults(files["gamma"], "night.h5", *ALL)
    for source, options in ((night, {}), (files["gamma"], dict(night=files["night"]))):
        extra = [f"--GNNReconstructor.night={path}" for path in options.values()]
        arguments = stage_arguments(files["model"], source, "stage.h5")
        run_tool(
            ProcessorTool(),
            [*arguments, *extra, "--max-events=40", "--overwrite"],
            cwd=Path.cwd(),
            raises=True,
        )
        expected = score_file(files["model"], source, **options)[:40]
        assert_same_scores(subarray_events("stage.h5"), expected)


@pytest.mark.parametrize(
    "change", [lambda text: text[:2000], lambda _: "a: 1", lambda text: text.replace("0.95", "95")]
)
def test_a_damaged_night_file_gets_one_message(files, change, capsys):
    Path("bad.yaml").write_text(change(files["night"].read_text()))
    given = "-m", files["model"], "-i", files["gamma"], "-o", "out.h5", "--night", "bad.yaml"
    assert_refused(capsys, run_command(ApplyGNNTool, *given), "bad.yaml")


def test_training_for_a_night_removes_its_energy_bias(files):
    night = match_night(
        files["model"], files["proton"], files["train_proton"], "dim.yaml", light=0.7
    )
    options = dict(start_from=files["model"], night="dim.yaml", max_epochs=2, batch_size=64)
    tuned = ctapipe_gnn.train(files["train_gamma"], files["train_proton"], **options)
    assert (tuned.record["night"], tuned.tasks) == (night.checksum, ("particle_type", "energy"))
    dim = write_dl1(sample_runs("gamma")[1:], "dim.h5", events=slice(4000), efficiency=0.7)
    usual = score_file(files["model"], files["gamma"])["GNN_energy"]
    before, after = (
        np.nanmedian(np.array(score_file(m, dim)["GNN_energy"] / usual))
        for m in (files["model"], tuned)
    )
    assert before < 0.8 and after == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_telescope_that_was_off_is_taken_out_of_the_simulations(files, is_listed):
    model, gammas, protons = (files[name] for name in ("model", "gamma", "proton"))
    if is_listed:
        run = switch_off(protons, 2, np.ones(len(read_table(protons, TRIGGER)), bool))
    else:
        with edited(protons) as file:
            change_subarray(file, ids={n: n for n in (1, 3, 4, 5)})
        run = file.filename
    night = match_night(model, run, files["train_proton"], "night.yaml", light=1)
    assert "No images from telescopes [2], for 100%" in ctapipe_gnn.describe_night(night)
    found, whole = score_file(model, gammas, night="night.yaml"), score_file(model, gammas)
    always_on = replace(night, periods=[replace(each, outages=[]) for each in night.periods])
    assert_same_scores(found, score_file(model, gammas, night=always_on, allowed_tels=[1, 3, 4]))
    assert found["GNN_is_valid"].sum() < 0.9 * whole["GNN_is_valid"].sum()


def test_outages_are_imposed_as_often_as_they_were_observed(files):
    model, gammas, protons = (files[name] for name in ("model", "gamma", "proton"))
    place = np.linspace(0, 1, len(read_table(protons, TRIGGER)))
    run = Path(switch_off(protons, 2, place > 0.7)).rename("first.h5")
    night = match_night(model, switch_off(run, 3, abs(place - 0.3) < 0.2), files["train_proton"])
    found = score_file(model, gammas, night=night)
    in_all = score_file(model, gammas)["GNN_telescopes"][:, :4].all(axis=1)
    used = np.asarray(found["GNN_telescopes"])[in_all & found["GNN_is_valid"], :4]
    np.testing.assert_allclose(used.mean(axis=0), [1, 0.7, 0.6, 1], atol=0.07)
    assert (used.sum(axis=1) < 3).mean() < 0.01
    assert_same_scores(score_file(model, gammas, night=night, chunk_size=77), found)


def test_a_night_that_the_model_refuses_in_part_gives_no_simulations(files):
    night = load_night(files["night"])
    [usual] = night.periods
    camera = replace(
        usual.cameras[1], values=usual.cameras[1].values | dict(time_spread=Estimate(3, 0))
    )
    beyond = replace(usual, obs_id=99, n_events=1000, cameras=usual.cameras | {1: camera})
    night = replace(night, periods=[usual, beyond])
    with pytest.raises(InputError, match="effective area would lack them"):
        score_file(files["model"], files["gamma"], night=night)
    with pytest.warns(MismatchWarning, match="scored on request"):
        score_file(files["model"], files["gamma"], night=night, allow_mismatch=True)


def test_the_report_names_causes_before_and_after_matching(files):
    for name, source, options in (
        ("gamma", "gamma", {}),
        ("before", "proton", {}),
        ("after", "proton", dict(night=files["night"])),
        ("run", "run", {}),
    ):
        apply_file(files["model"], files[source], f"{name}.h5", write_images=False, **options)
    with pytest.warns(MismatchWarning, match="blur"):
        before = evaluate("gamma.h5", "before.h5", "run.h5", Options(samples=2))
    assert {"dead", "stars", "afterpulses", "blur", "light"} <= set(before.differences)
    after = evaluate("gamma.h5", "after.h5", "run.h5", Options(samples=2))
    assert not {"dead", "stars", "blur", "light"} & set(after.differences)
    write_page(after, "page.html")
    page = Path("page.html").read_text()
    assert page.count('alt="Simulated, after matching') == 4 and "blurred images" in page
    with tables.open_file("after.h5") as file:
        assert file.get_node(f"{STATES}/tel_001").col("is_imposed").tolist() == [False, True]
