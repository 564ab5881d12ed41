"""What library calls leave behind, and how the tools' processes live and die."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from helpers import SMALL

from ctapipe_gnn import InputError
from ctapipe_gnn.config.settings import TrainingSettings
from ctapipe_gnn.core import parallel
from ctapipe_gnn.core.workers import Killed, map_on_processes
from ctapipe_gnn.training import lightning_setup

APPLY = [sys.executable, "-m", "ctapipe_gnn.tools.apply"]


def python(code, *arguments, **environment):
    command, given = [sys.executable, "-c", code, *arguments], os.environ | environment
    result = subprocess.run(command, capture_output=True, text=True, env=given, timeout=400)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_library_calls_leave_the_process_as_it_was_and_work_after_a_fork(gammas, protons):
    python(
        f"""
import ctypes, logging, multiprocessing, os, signal, sys, warnings
import blosc2, ctapipe.io, lightning, tables, torch
from ctapipe.core import Provenance
import ctapipe_gnn

def state():
    blosc2.set_releasegil(releases := blosc2.set_releasegil(False))
    return dict(
        blosc2=releases,
        tables={{k: v for k, v in vars(tables.parameters).items() if k.isupper()}},
        logs=[logging.getLogger(f"lightning.{{name}}").level for name in ("pytorch", "fabric")],
        torch=(torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()),
        provenance=(Provenance().current_activity, len(Provenance().finished_activities)),
        signals=[signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
    )

def work():
    model = ctapipe_gnn.train(*sys.argv[1:], **{SMALL | dict(max_epochs=1)})
    ctapipe_gnn.score_file(model, sys.argv[1])
    ctapipe_gnn.apply_file(model, sys.argv[1], "out.h5", overwrite=True)

load = ctypes.CDLL
def no_libc(name, *args, **kwargs):
    assert "libc." not in str(name), "malloc is tuned"
    return load(name, *args, **kwargs)

before, ctypes.CDLL = state(), no_libc
work()
changed = [name for name, value in state().items() if value != before[name]]
assert not changed, changed
child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
child.start()
child.join(200)
assert child.exitcode == 0
""",
        gammas,
        protons,
    )


def test_an_edited_helper_recompiles_its_callers(tmp_path):
    (package := tmp_path / "kernels").mkdir()
    header = "from ctapipe_gnn.core.compiled import kernel\n"
    (package / "__init__.py").write_text("")
    (package / "outer.py").write_text(
        f"{header}from .inner import g\n@kernel\ndef f(): return g()\n"
    )
    for value in (1, 22):
        (package / "inner.py").write_text(f"{header}@kernel\ndef g(): return {value}\n")
        assert python("from kernels.outer import f; print(f())") == f"{value}\n"


def test_kernels_run_without_a_place_for_their_cache():
    code = "from ctapipe_gnn.data.events import scramble; import numpy; scramble(numpy.uint64(1))"
    python(code, NUMBA_CACHE_LOCATOR_CLASSES="UserProvidedCacheLocator", NUMBA_CACHE_DIR="")


def die_of(job):
    if job == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return -job


def test_a_killed_worker_costs_one_job():
    results = dict(map_on_processes(die_of, range(6), 2))
    assert isinstance(results.pop(2), Killed) and results == {n: -n for n in (0, 1, 3, 4, 5)}


@pytest.mark.parametrize(
    ("number", "n_jobs"), [(signal.SIGTERM, 1), (signal.SIGTERM, 2), (signal.SIGKILL, 2)]
)
def test_a_signal_leaves_whole_files_and_no_worker(model, gammas, number, n_jobs):
    Path("dl1").mkdir()
    for n in range(60):
        Path(f"dl1/{n}.h5").write_bytes(gammas.read_bytes())
    arguments = ["-m", model, "-i", "dl1", "--output-dir", "dl2", f"--n-jobs={n_jobs}"]
    with subprocess.Popen([*APPLY, *arguments], stderr=subprocess.PIPE, text=True) as tool:
        while (
            not (list(Path().glob("dl2/*.h5")) and list(Path().glob("dl2/.*")))
            and tool.poll() is None
        ):
            time.sleep(0.01)
        workers = psutil.Process(tool.pid).children()
        tool.send_signal(number)
        message = tool.communicate(timeout=60)[1]  # ends when all that hold the pipe have gone
    assert tool.returncode == (130 if number == signal.SIGTERM else -number), message
    assert "Traceback" not in message and not list(Path("dl2").glob(".*"))
    assert all(
        worker.status() == psutil.STATUS_ZOMBIE for worker in psutil.wait_procs(workers, 2)[1]
    )


def test_an_orphaned_worker_ends_only_after_its_clean_up():
    """Its job ends, and finds the pipe broken, while the other thread is still removing files."""
    code = """
import multiprocessing, os, threading, time
from ctapipe_gnn.core import process, workers
started = threading.Event()
process.remove_partial_outputs = lambda: (started.set(), time.sleep(0.5), os.write(1, b"removed"))
ours, theirs = multiprocessing.Pipe()
ours.send(60)
ours.close()
workers._serve(started.wait, theirs, parent=-1)
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout) == (130, "removed"), ended.stderr


def test_cores_follow_the_batch_system(monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 64)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert parallel.available_cores() == 64
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "8")
    assert parallel.available_cores() == 8
    for n_tasks, expected in (("1", 2), ("4", 8)):
        monkeypatch.setenv("SLURM_NTASKS", n_tasks)
        assert lightning_setup.cores_per_device(TrainingSettings(devices=4)) == expected


def test_one_slurm_task_starts_its_own_processes(monkeypatch):
    import torch

    for name, value in dict(
        NTASKS="1", JOB_NAME="train", PROCID="0", LOCALID="0", NODEID="0"
    ).items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    arguments = TrainingSettings(devices=4), torch.device("cpu"), Path("a.ckpt")
    trainer = lightning_setup.make_trainer(*arguments)
    assert trainer.world_size == 4
    assert not trainer.strategy.cluster_environment.creates_processes_externally
    monkeypatch.setenv("SLURM_NTASKS", "3")
    with pytest.raises(InputError, match="--ntasks-per-node=4"):
        lightning_setup.make_trainer(*arguments)


def test_a_process_that_was_taken_over_ends_quietly():
    script = (
        "import torch_geometric.data\n"
        "from ctapipe_gnn.core.process import take_over_process\n"
        "take_over_process()"
    )
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
