"""Configurations, outputs that must not be harmed, and many files."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from ctapipe.io import read_table
from helpers import SCORES, assert_refused, assert_same_scores, run_command

from ctapipe_gnn import InputError, applying, load_model
from ctapipe_gnn.config.checking import TRAINING
from ctapipe_gnn.config.reading import CONFIGURATIONS, read_config, to_config
from ctapipe_gnn.core.files import curves_path
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.train import TrainGNNTool
from ctapipe_gnn.trainer import GNNTrainer
from ctapipe_gnn.training.module import TrainingModule

CONFIG = """\
# café
GNNTrainer:
  network_options: {pixel_width: 8, image_width: 16}
TrainGNNTool:
  TrainingSettings:
    learning_rate: 1e-3
    max_epochs: 1
"""


def train(gammas, protons, *options):
    files = ["--signal", gammas, "--background", protons, "--output", "m.safetensors"]
    return run_command(TrainGNNTool, *files, *options)


def test_a_configuration_as_windows_saves_it(gammas, protons):
    Path("my config.yaml").write_bytes(CONFIG.replace("\n", "\r\n").encode("utf-8-sig"))
    assert train(gammas, protons, "-c", "my config.yaml") == 0
    assert load_model("m.safetensors").record["training"]["learning_rate"] == 1e-3


@pytest.mark.parametrize(
    ("right", "wrong"),
    [("GNNTrainer", "GNNTrianer"), ("max_epochs", "max_epoch"), ("pixel_width", "pixel_with")],
)
def test_a_misspelling_in_a_file_is_named(gammas, protons, right, wrong, capsys):
    Path("config.yaml").write_text(CONFIG.replace(right, wrong), encoding="utf-8")
    assert_refused(
        capsys,
        train(gammas, protons, "-c", "config.yaml"),
        f"'{wrong}'",
        right,
        code_is=1 if "pixel" in right else 2,
    )


@pytest.mark.parametrize(
    ("option", "words", "code_is"),
    [
        ("--max-epoch=3", "--max-epochs", 2),
        ("--GraphSettings.ring=3", "'rings'", 2),
        ("--GraphSettings.rings=-1", "less than 0", 1),
        ("--architecture=tagcnv", "tagconv", 1),
        ("stray.h5", "Repeat the option", 2),
    ],
)
def test_a_mistake_on_the_command_line_is_named(gammas, protons, option, words, code_is, capsys):
    assert_refused(capsys, train(gammas, protons, option), words, code_is=code_is)


@pytest.mark.parametrize("path", sorted(CONFIGURATIONS.iterdir()), ids=lambda path: path.stem)
def test_shipped_configurations_are_valid(path):
    config = to_config(path, TRAINING)
    trainer = GNNTrainer(config=config)
    recipe, _ = trainer._recipe(trainer.mono, None, config)
    assert path.stem.startswith((recipe.architecture, "published"))
    assert recipe.training.values().items() >= config.TrainingSettings.items()
    assert recipe.options.items() >= config.GNNTrainer.get("network_options", {}).items()


def test_another_jobs_output_is_not_replaced(model, run, monkeypatch, capsys):
    monkeypatch.setattr(applying, "check_written", lambda *_: Path("out.h5").write_text("theirs"))
    assert_refused(
        capsys, run_command(ApplyGNNTool, "-m", model, "-i", run, "-o", "out.h5"), "exists"
    )
    assert Path("out.h5").read_text() == "theirs"


def test_ctrl_c_in_training(gammas, protons, monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainingModule, "training_step", interrupt)
    handler = signal.getsignal(signal.SIGINT)
    assert train(gammas, protons) == 130
    assert signal.getsignal(signal.SIGINT) is handler and not Path("m.safetensors").exists()


@pytest.mark.parametrize(
    ("name", "text"),
    [("c.json", '{"GraphSettings": {"rings": 2}}'), ("c.toml", "[GraphSettings]\r\nrings = 2\r\n")],
)
def test_other_formats_with_a_byte_order_mark(name, text):
    Path(name).write_bytes(text.encode("utf-8-sig"))
    assert read_config(name).GraphSettings.rings == 2


def test_no_output_harms_a_file(model, run, capsys):
    Path("in.h5").write_bytes(run.read_bytes())
    Path("link.h5").symlink_to("in.h5")
    Path("old.h5").write_text("old")
    start = ["-m", model, "-i", "in.h5", "-o"]
    assert_refused(
        capsys,
        run_command(ApplyGNNTool, *start, "link.h5", "--overwrite"),
        "also an input",
        code_is=2,
    )
    assert_refused(capsys, run_command(ApplyGNNTool, *start, "old.h5"), "--overwrite", code_is=2)
    assert Path("in.h5").read_bytes() == run.read_bytes() and Path("old.h5").read_text() == "old"
    assert run_command(ApplyGNNTool, *start, "old.h5", "--overwrite") == 0
    assert len(read_table("old.h5", SCORES)) == 60


@pytest.mark.parametrize(
    ("fault", "code"), [(KeyboardInterrupt(), 130), (OSError(errno.ENOSPC, "No space left"), 1)]
)
def test_a_fault_while_writing_keeps_the_earlier_output(model, run, monkeypatch, fault, code):
    def fail(*args):
        raise fault

    monkeypatch.setattr(applying, "write_scores", fail)
    Path("old.h5").write_text("old")
    assert run_command(ApplyGNNTool, "-m", model, "-i", run, "-o", "old.h5", "--overwrite") == code
    assert Path("old.h5").read_text() == "old" and not list(Path().glob(".*"))


def test_a_disk_that_fills_up_behind_the_copy(model, run):
    """HDF5 may notice only when it closes the file."""
    size = run.stat().st_size + 2000
    limit = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, [{size}, {size}])"
    code = f"{limit}; from ctapipe_gnn.tools.apply import main; main()"
    arguments = ["-m", model, "-i", run, "-o", "out.h5"]
    result = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True
    )
    assert result.returncode == 1 and "Is the disk full?" in result.stderr
    assert not list(Path().glob("*out.h5*"))


@pytest.fixture
def production(run):
    Path("dl1").mkdir()
    for name in ("a", "b", "c"):
        Path(f"dl1/{name}.dl1.h5").write_bytes(run.read_bytes()[: 9000 if name == "b" else None])
    return ["--input", "dl1", "--output-dir", "dl2"]


def assert_two_of_three(capsys, code, scores):
    printed = capsys.readouterr()
    assert code == 1 and "2 written, 0 skipped, 1 failed" in printed.out
    assert "b.dl1.h5" in printed.err.splitlines()[-1]
    assert sorted(path.name for path in Path("dl2").iterdir()) == ["a.dl2.h5", "c.dl2.h5"]
    assert_same_scores(read_table("dl2/c.dl2.h5", SCORES), scores)


def test_many_files_in_parallel_and_again(models, run, production, scores, capsys):
    code = run_command(ApplyGNNTool, "-m", models("stereo"), *production, "--n-jobs=2")
    assert_two_of_three(capsys, code, scores)
    Path("dl1/b.dl1.h5").write_bytes(run.read_bytes())
    assert run_command(ApplyGNNTool, "-m", models("stereo"), *production) == 0
    assert "1 written, 2 skipped, 0 failed" in capsys.readouterr().out
    # Another model's outputs are neither taken for finished nor replaced.
    assert run_command(ApplyGNNTool, "-m", models("tagconv"), *production) == 1
    assert "0 written, 0 skipped, 3 failed" in capsys.readouterr().out


def test_many_files_on_a_dask_cluster(model, production, scores, capsys):
    distributed = pytest.importorskip("distributed")
    sizes = dict(n_workers=2, threads_per_worker=1, memory_limit=0)
    with distributed.LocalCluster(host="127.0.0.1", dashboard_address=None, **sizes) as cluster:
        code = run_command(
            ApplyGNNTool, "-m", model, *production, "--scheduler", cluster.scheduler_address
        )
        assert_two_of_three(capsys, code, scores)


def test_inputs_that_would_share_an_output(model, run, production, capsys):
    Path("dl1/a.h5").write_bytes(run.read_bytes())
    assert_refused(capsys, run_command(ApplyGNNTool, "-m", model, *production), "both be written")


@pytest.mark.parametrize(
    "change",
    [["--no-images"], ["--precision=bfloat16"], ["-t", 1, "-t", 2], ["--allow-mismatch"], "input"],
)
def test_only_the_same_job_is_skipped(model, run, protons, change, capsys):
    Path("in").mkdir()
    Path("in/run1.DL1.H5").write_bytes(run.read_bytes())
    arguments = ["-m", model, "-i", "in", "--output-dir", "dl2"]
    for summary in ("1 written", "1 skipped"):
        assert run_command(ApplyGNNTool, *arguments) == 0 and summary in capsys.readouterr().out
    if change == "input":
        Path("in/run1.DL1.H5").write_bytes(protons.read_bytes())
        os.utime("in/run1.DL1.H5", (0, 0))
    code = run_command(ApplyGNNTool, *arguments, *([] if change == "input" else change))
    assert_refused(capsys, code, "run1.dl2.h5' exists, but from another", code_is=1)


def test_a_link_to_nothing_is_named(model, production, capsys):
    Path("dl1/b.dl1.h5").unlink()
    Path("dl1/b.dl1.h5").symlink_to("gone.h5")
    assert_refused(capsys, run_command(ApplyGNNTool, "-m", model, *production), "link to 'gone.h5'")
    assert len(list(Path("dl2").iterdir())) == 2


def test_a_locked_file_is_not_called_damaged(model, run, capsys):
    Path("in.h5").write_bytes(run.read_bytes())
    with open("in.h5") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        code = run_command(ApplyGNNTool, "-m", model, "-i", "in.h5", "-o", "out.h5")
    assert_refused(capsys, code, "It is locked", code_is=1)


def test_a_provenance_log_that_cannot_be_written_costs_no_result(model, run):
    log = f"--provenance-log={run}/log"
    assert run_command(ApplyGNNTool, "-m", model, "-i", run, "-o", "out.h5", log) == 0


def test_outputs_with_dots_keep_their_curves_apart():
    assert [curves_path(name).name for name in ("net.v1", "net.v2.safetensors")] == [
        "net.v1.curves.ecsv",
        "net.v2.curves.ecsv",
    ]


@pytest.mark.parametrize(
    ("text", "words", "code_is"),
    [
        ("GraphSettings: {rings: 2}\nGraphSettings: {min_images: 3}", "given twice", 2),
        ("GraphSettings: {TrainingSettings: {seed: 2}}", "no effect under 'GraphSettings'", 2),
        ("TailcutsImageCleaner: {picture_threshold_pe: 9.0}", "set in TelescopeCuts", 2),
        ("GraphSettings: [1]", "must hold 'option: value'", 2),
        ("GraphSettings: {k: 4}", "no effect on showernet", 1),
        ("GNNTrainer: {network_options: {dropout: 2}}", "between 0 and 1", 1),
    ],
)
def test_settings_that_cannot_work_are_refused(gammas, protons, text, words, code_is, capsys):
    Path("config.yaml").write_text(text)
    assert_refused(capsys, train(gammas, protons, "-c", "config.yaml"), words, code_is=code_is)


def test_cuts_cannot_be_set_in_applying(model, run, capsys):
    arguments = ["-m", model, "-i", run, "-o", "out.h5", "--TelescopeCuts.min_size_pe=9"]
    assert_refused(capsys, run_command(ApplyGNNTool, *arguments), "model file decides", code_is=2)
    with pytest.raises(InputError, match="no effect in applying"):
        applying.apply_file(model, run, "out.h5", config={"GraphSettings": {"rings": 1}})
    applying.apply_file(
        model, run, "out.h5", config={"TrainGNNTool": {"GraphSettings": {"rings": 1}}}
    )
