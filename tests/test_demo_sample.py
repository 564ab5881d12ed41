"""The shipped showers, their noise model and the DL1 writer."""

import subprocess
import sys

import astropy.units as u
import numpy as np
import pytest
from ctapipe.coordinates import shower_impact_distance
from ctapipe.io import EventSource, read_table

from ctapipe_gnn.demo import sample_runs, write_dl1, writer
from ctapipe_gnn.demo.showers import Light, measure, read_run
from ctapipe_gnn.errors import InputError

EVENTS = slice(30, 70)


@pytest.fixture(scope="module")
def gammas(tmp_path_factory):
    path = tmp_path_factory.mktemp("sample") / "gamma.dl1.h5"
    return write_dl1(sample_runs("gamma"), path, events=EVENTS)


def test_sample_is_small_and_labelled():
    runs = {0: sample_runs("gamma"), 101: sample_runs("proton")}
    assert sum(path.stat().st_size for paths in runs.values() for path in paths) <= 6e6
    for primary, paths in runs.items():
        assert len(paths) == 2
        for path in paths:
            assert set(np.load(path)["events"]["primary"]) == {primary}
    with pytest.raises(InputError, match="'gamma', 'proton' or"):
        sample_runs("electron")


def test_showers_load_without_ctapipe():
    code = "import sys, ctapipe_gnn.demo.showers; assert 'ctapipe' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_slices_add_up_to_their_union():
    path = sample_runs("proton")[0]
    whole, head, tail = (read_run(path, slice(*ends)) for ends in [(50,), (20,), (20, 50)])
    for camera, light in whole.light.items():
        first, second = head.light[camera], tail.light[camera]
        assert np.array_equal(light.pe, np.concatenate([first.pe, second.pe]))
        assert np.array_equal(light.times, np.concatenate([first.times, second.times]))
        assert np.array_equal(light.event_rows, np.r_[first.event_rows, second.event_rows + 20])


def test_noise_follows_sky_and_efficiency():
    pe = np.zeros((200, 500), np.uint16)
    pe[:, :100] = 50
    light = Light(np.arange(200), np.ones(200, int), pe, np.tile(np.linspace(-5, 5, 100), 200))
    _, charge, time = measure(light, 2.0, 0.8, np.random.default_rng(0))
    assert charge[:, :100].mean() == pytest.approx(40, rel=0.01)
    assert charge[:, 100:].mean() == pytest.approx(0, abs=0.02)
    assert charge[:, 100:].var() == pytest.approx(2.0 * 1.16 + 0.09, rel=0.03)
    assert (time[:, 99] - time[:, 0]).mean() == pytest.approx(10, abs=0.1)


def test_ctapipe_reads_back_the_runs(gammas):
    runs = [read_run(path, EVENTS) for path in sample_runs("gamma")]
    truth = np.concatenate([run.events for run in runs])
    with EventSource(gammas) as source:
        events = list(source)
        for run in runs:
            assert source.simulation_config[run.obs_id].n_showers == run.n_showers < 40
    assert [event.index.event_id for event in events] == list(truth["event_id"])
    energies = u.Quantity([event.simulation.shower.energy for event in events])
    np.testing.assert_allclose(energies.to_value(u.TeV), truth["energy"])

    for event in events:
        assert list(event.dl1.tel) == list(event.trigger.tels_with_trigger)
        impacts = shower_impact_distance(event.simulation.shower, source.subarray)
        for tel_id, dl1 in event.dl1.tel.items():
            simulated = event.simulation.tel[tel_id]
            assert u.isclose(simulated.impact.distance, impacts[tel_id - 1], atol=1 * u.cm)
            pulls = (dl1.image - simulated.true_image) / (1.3 + 0.1 * simulated.true_image)
            assert np.abs(pulls).max() < 10


def test_seed_decides_the_noise(gammas, tmp_path):
    def images(path):
        return read_table(path, "/dl1/event/telescope/images/tel_005")["image"]

    for seed in (0, 1):
        path = write_dl1(sample_runs("gamma"), tmp_path / "again.h5", events=EVENTS, seed=seed)
        assert np.array_equal(images(path), images(gammas)) == (seed == 0)


def test_silent_telescopes_have_no_table(tmp_path):
    run = sample_runs("proton")[0]
    row = int(np.argmax(np.load(run)["events"]["triggered"] == 1 << 4))
    path = write_dl1([run], tmp_path / "one.h5", events=slice(row, row + 1))
    with EventSource(path) as source:
        assert [list(event.dl1.tel) for event in source] == [[5]]
        assert list(source.file_.root.dl1.event.telescope.images._v_children) == ["tel_005"]


@pytest.mark.parametrize(
    ("copies", "options"),
    [(0, {}), (2, {}), (1, {"events": slice(0)}), (1, {"nsb": -1}), (1, {"efficiency": 2})],
)
def test_bad_arguments_are_refused(tmp_path, copies, options):
    with pytest.raises(InputError):
        write_dl1(sample_runs("proton")[:1] * copies, tmp_path / "out.h5", **options)


def test_failure_keeps_the_old_file(tmp_path, monkeypatch):
    def fail(*args):
        raise OSError("disk full")

    monkeypatch.setattr(writer, "measure", fail)
    output = tmp_path / "out.h5"
    output.write_text("old")
    with pytest.raises(OSError, match="disk full"):
        write_dl1(sample_runs("proton")[:1], output, events=slice(5))
    assert list(tmp_path.iterdir()) == [output]
    assert output.read_text() == "old"
