"""lstchain's DL1 gives what ctapipe's gives of the same images, and both kinds of DL2."""

from pathlib import Path

import astropy.units as u
import numpy as np
import pytest
import tables
from astropy.coordinates import AltAz
from astropy.table import Table
from ctapipe.coordinates import CameraFrame
from ctapipe.image import hillas_parameters
from ctapipe.instrument import CameraGeometry
from ctapipe.io import EventSource, TableLoader, read_table
from ctapipe.tools.merge import MergeTool
from helpers import (
    SMALL,
    START,
    STEREO,
    assert_refused,
    assert_same_scores,
    change_images,
    edited,
    rewrite,
    run_command,
    subarray_events,
)
from lstchain_files import DL2, PARAMETERS, write_lstchain, write_monitoring
from sklearn.metrics import roc_auc_score

import ctapipe_gnn
from ctapipe_gnn import InputError, apply_file, score_file
from ctapipe_gnn.config.settings import TASKS
from ctapipe_gnn.data.sky import pointing_axes, to_camera
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.train import TrainGNNTool

LST_IMAGES = "/dl1/event/telescope/image/LST_LSTCam"


@pytest.fixture(scope="module")
def lst(folder, gammas, protons):
    files = [folder / f"lst_{name}.h5" for name in ("gamma", "proton")]
    for source, path, old in zip((gammas, protons), files, (False, True)):
        write_lstchain(source, path, old=old)
    ctapipe_gnn.train(*files, path := folder / "lst.safetensors", tasks=list(TASKS), **SMALL)
    return path


@pytest.mark.parametrize("options", [{}, dict(old=True), dict(observed=True)])
@pytest.mark.parametrize("images", [True, False])
def test_to_ctapipes_dl2(lst, run, options, images):
    event = write_lstchain(run, "in.h5", **options)
    expected = score_file(lst, run, allowed_tels=[5])[event]
    assert_same_scores(score_file(lst, "in.h5", chunk_size=7), expected)
    apply_file(lst, "in.h5", "out.h5", write_images=images)
    with TableLoader("out.h5") as loader:
        assert_same_scores(found := loader.read_telescope_events(pointing=True), expected)
    np.testing.assert_allclose(found["telescope_pointing_altitude"].to(u.deg).value, 70)
    if not options.get("observed"):
        np.testing.assert_allclose(found["true_energy"], subarray_events(run)["true_energy"][event])
    with EventSource("out.h5") as source:
        events = list(source)
    times = [(each.trigger.time - START).sec for each in events]
    assert not images or events[0].dl1.tel[5].image.shape == (2048,)
    np.testing.assert_allclose(times, 0.001 * event, atol=1e-5)
    with tables.open_file("in.h5") as before, tables.open_file("out.h5") as after:
        assert (
            after.get_node(f"/lstchain{PARAMETERS}")[:].tobytes()
            == before.get_node(PARAMETERS)[:].tobytes()
        )
    if images:
        assert_same_scores(score_file(lst, "out.h5"), expected)


@pytest.mark.parametrize("name", ["stereo", "mono"])
def test_several_telescopes_in_one_table(models, run, name):
    event = np.unique(write_lstchain(run, "in.h5", STEREO[::-1]))
    apply_file(models(name), "in.h5", "out.h5")
    for found in (subarray_events("out.h5"), score_file(models(name), "out.h5")):
        assert_same_scores(found, score_file(models(name), run)[event])


def test_merged_files_with_images_in_another_order(lst, run):
    expected = score_file(lst, run, allowed_tels=[5])[write_lstchain(run, "in.h5")]
    with edited("in.h5") as file:
        rewrite(file.get_node(LST_IMAGES), lambda rows: np.r_[rows[10:], rows[:10]])
    assert_same_scores(score_file(lst, file.filename), expected)


def test_outputs_merge(lst, gammas, protons):
    for source, name in ((gammas, "a.h5"), (protons, "b.h5")):
        write_lstchain(source, "in.h5")
        apply_file(lst, "in.h5", name, write_images=False)
    assert run_command(MergeTool, "a.h5", "b.h5", "-o", "both.h5") == 0
    assert set(subarray_events("both.h5")["true_shower_primary_id"]) == {0, 101}


@pytest.mark.filterwarnings("ignore:.*stay unscored")
def test_each_event_has_its_own_type_and_pointing(lst, run):
    expected = score_file(lst, run, allowed_tels=[5])[write_lstchain(run, "in.h5", observed=True)]
    with edited("in.h5") as file:
        rows = file.get_node(PARAMETERS)[:]
        rows["event_type"][::5], rows["alt_tel"][1::5] = 2, np.nan
        rows["az_tel"] = np.deg2rad(turn := np.linspace(0, 3, len(rows)))
        rewrite(file.get_node(PARAMETERS), lambda _: rows)
    apply_file(lst, file.filename, "out.h5")
    valid = expected["GNN_is_valid"] & (np.arange(len(rows)) % 5 > 1)
    for found in (subarray_events("out.h5"), score_file(lst, "out.h5")):
        assert np.array_equal(found["GNN_is_valid"], valid)
        miss = (found["GNN_az"] - expected["GNN_az"] - turn + 180) % 360 - 180
        np.testing.assert_allclose(miss[valid], 0, atol=0.01)


def test_unusable_pixels_count_as_dead(lst, run):
    event, early, late = (
        write_lstchain(run, "in.h5", observed=True),
        np.r_[0:2048:50],
        np.r_[7:2048:50],
    )
    with tables.open_file("in.h5", "a") as file:
        write_monitoring(file, 2048, [(0, 900, early), (0.03, 1, np.r_[:1000]), (0.061, 900, late)])

    def kill(table, tel_id):
        for row, number in zip(table, event if tel_id == 5 else ()):
            pixels = early if number <= 30 else late
            row["image"][pixels], row["peak_time"][pixels] = 0, np.nan

    with edited(run) as file:
        change_images(file, kill)
    apply_file(lst, "in.h5", "out.h5")
    for path in ("in.h5", "out.h5"):
        assert_same_scores(
            score_file(lst, path), score_file(lst, file.filename, allowed_tels=[5])[event]
        )


def test_to_lstchains_dl2(lst, models, run, capsys):
    event = write_lstchain(run, "in.h5", observed=True)
    arguments = ["-i", "in.h5", "-o", "out.h5", "--output-format=lstchain", "--chunk-size=9"]
    assert run_command(ApplyGNNTool, "-m", lst, *arguments) == 0
    with tables.open_file("out.h5") as file:
        assert LST_IMAGES not in file and PARAMETERS not in file
        found = Table(file.get_node(DL2)[:])
    expected = score_file(lst, "in.h5")
    valid = expected["GNN_is_valid"]
    np.testing.assert_allclose(
        found["delta_t"], 0.001 * np.diff(event, prepend=event[0])[valid], atol=1e-6
    )
    np.testing.assert_allclose(found["gammaness"], expected["GNN_prediction"][valid], atol=1e-5)
    np.testing.assert_allclose(found["reco_energy"], expected["GNN_energy"][valid], rtol=1e-4)
    frame = CameraFrame(focal_length=36 * u.m, telescope_pointing=AltAz(0 * u.deg, 70 * u.deg))
    source = AltAz(*(expected[f"GNN_{n}"].quantity[valid] for n in ("az", "alt"))).transform_to(
        frame
    )
    np.testing.assert_allclose(
        [found["reco_src_x"], found["reco_src_y"]], [source.x.value, source.y.value], atol=1e-3
    )

    Path("dl1_LST-1.Run00001.0000.h5").write_bytes(Path("in.h5").read_bytes())
    many = ["-m", lst, "-i", "dl1_*", "--output-dir=dl2", "--output-format=lstchain"]
    for summary in ("1 written", "1 skipped"):
        assert run_command(ApplyGNNTool, *many) == 0 and summary in capsys.readouterr().out
    assert Path("dl2/dl2_LST-1.Run00001.0000.h5").exists()

    code = run_command(ApplyGNNTool, "-m", models("hybrid"), *arguments, "--overwrite")
    assert_refused(capsys, code, "--task energy")
    with pytest.raises(InputError, match="'lstchain' cannot be made"):
        apply_file(lst, run, "other.h5", output_format="lstchain")


def test_the_report_reads_both_kinds_of_dl2(lst, gammas, protons):
    found = {}
    for kind in ("ctapipe", "lstchain"):
        for source, name in ((gammas, "g"), (protons, "p")):
            write_lstchain(source, f"{name}.h5")
            apply_file(lst, f"{name}.h5", f"{name}_{kind}.h5", output_format=kind)
        options = Options(samples=5, weighted=kind == "lstchain", model=lst)
        found[kind] = evaluate(f"g_{kind}.h5", f"p_{kind}.h5", "p.h5", options)
    assert not found["lstchain"].tables["observed"]["mismatch"][:1].any()
    scores = [part["gammaness/GNN"] for part in found["lstchain"].selected["all"]]
    auroc = roc_auc_score(np.repeat([1, 0], list(map(len, scores))), np.concatenate(scores))
    assert found["ctapipe"].tables["classifiers"]["auroc"][0] == pytest.approx(auroc)


@pytest.mark.parametrize("name", ["new_gamma", "new_observed_run2008", "old_gamma", "old_proton"])
def test_frames_of_real_files(real_files, name):
    with open_input(real_files / f"lstchain_{name}.h5") as reader:
        [(events, _)] = reader.chunks(layout := layouts_of(reader.subarray)[0])
        rows, images = (reader.file.get_node(path)[:] for path in (PARAMETERS, LST_IMAGES))
    [camera] = layout.types
    charges = events.charge.reshape(len(rows), -1)
    assert np.flatnonzero(np.isnan(charges[0])).tolist() == ([1233, 1357] if "run" in name else [])
    if "image_mask" in images.dtype.names:
        x, y = camera.pixels.T * u.m
        area = np.full(len(x), 0.002) * u.m**2
        geometry = CameraGeometry(
            name="", pix_id=np.arange(len(x)), pix_x=x, pix_y=y, pix_area=area, pix_type="hexagonal"
        )
        lit = np.isfinite(rows["x"]) & ~(np.isnan(charges) & images["image_mask"]).any(axis=1)
        assert lit.sum() > 10
        found = []
        for row, charge, mask in zip(rows[lit], charges[lit], images["image_mask"][lit]):
            # This observed file's images have 10 p.e. a pixel more than its parameters came from.
            added = (charge[mask].sum() - row["intensity"]) / mask.sum() if "run" in name else 0
            hillas = hillas_parameters(geometry[mask], (charge[mask] - added).clip(0))
            found.append([hillas.x.value, hillas.y.value, hillas.psi.to_value(u.rad)])
        miss = np.abs(found - np.c_[rows["x"], rows["y"], rows["psi"]][lit])
        assert (
            (np.median(miss, axis=0) < [0.01, 0.01, 0.1]).all()
            if "run" in name
            else miss.max() < 1e-5
        )
    if "src_x" in rows.dtype.names:
        truth = np.deg2rad([events.records["alt_deg"], events.records["az_deg"]], dtype=float)
        # lstchain's DL1 takes the nominal focal length for this.
        found = to_camera(pointing_axes(*events.pointing.T), *truth, camera.nominal_focal_length)
        np.testing.assert_allclose(found, np.c_[rows["src_x"], rows["src_y"]], atol=1e-4)


def test_from_real_simulations_to_observed_events(real_files, capsys):
    signal = ["lstchain_new_gamma.h5", "gamma_diffuse_north_alpha_run10.simtel.zst"]
    background = ["lstchain_old_proton.h5", "proton_north_alpha_run1.simtel.zst"]
    arguments = [f"--signal={real_files / n}" for n in signal] + [
        f"--task={task}" for task in TASKS
    ]
    arguments += [f"--background={real_files / n}" for n in background] + [
        f"-t={n}" for n in STEREO
    ]
    assert (
        run_command(TrainGNNTool, *arguments, "--mono", "--max-epochs=2", "-o", "m.safetensors")
        == 0
    )
    arguments = ["-m", "m.safetensors", "-i", real_files / "lstchain_new_observed_run2008.h5"]
    assert_refused(
        capsys,
        run_command(ApplyGNNTool, *arguments, "-o", "a.h5"),
        "pixel noise of 6.",
        "--allow-mismatch",
    )
    arguments.append("--allow-mismatch")
    assert run_command(ApplyGNNTool, *arguments, "-o", "a.h5") == 0
    assert run_command(ApplyGNNTool, *arguments, "-o", "b.h5", "--output-format=lstchain") == 0
    found = subarray_events("a.h5")
    assert len(found) == 25 and np.array_equal(found["GNN_mismatch"], found["GNN_is_valid"])
    np.testing.assert_array_equal(
        read_table("b.h5", DL2)["gammaness"], found["GNN_prediction"][found["GNN_is_valid"]]
    )
