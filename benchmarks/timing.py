"""What the benchmarks share."""

import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from ctapipe_gnn.inference.matching import layout_for
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.training.batches import Loader
from ctapipe_gnn.training.module import TrainingModule


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


class Steps(list):
    """The start of each training step, and its number of events."""

    def __init__(self):
        #: for each training batch, the events that its loader prepared in a second of one core
        self.loading = []

    def rate(self):
        """Events a second after the first few steps, loading included."""
        times, sizes = np.array(self[3:]).T
        return sizes[:-1].sum() / (times[-1] - times[0])


@contextmanager
def timed_steps():
    step, load, steps = TrainingModule.training_step, Loader._load, Steps()

    def timed(module, batch, index):
        steps.append((time.perf_counter(), len(batch["targets"]["weight"])))
        return step(module, batch, index)

    def timed_load(loader, job):
        started, batch = time.thread_time(), load(loader, job)
        if job[1] is not None:
            steps.loading.append(len(batch["targets"]["weight"]) / (time.thread_time() - started))
        return batch

    with (
        patch.object(TrainingModule, "training_step", timed),
        patch.object(Loader, "_load", timed_load),
    ):
        yield steps


def first_events(model, path, chunk_size=None):
    with open_input(path) as reader:
        layout = layout_for(model, reader.subarray)
        return next(reader.chunks(layout, chunk_size)).events


def run_tool(tool, *arguments):
    try:
        tool().run([*map(str, arguments), "--overwrite", "--quiet"])
    except SystemExit as stop:
        assert not stop.code, f"{tool.name} failed"
