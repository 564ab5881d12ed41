"""What the benchmarks share."""

import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from ctapipe_gnn.inference.matching import layout_for
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.training.module import TrainingModule


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


class Steps(list):
    """The start of each training step, and its number of events."""

    def rate(self):
        """Events a second after the first few steps, loading included."""
        times, sizes = np.array(self[3:]).T
        return sizes[:-1].sum() / (times[-1] - times[0])


@contextmanager
def timed_steps():
    step, steps = TrainingModule.training_step, Steps()

    def timed(module, batch, index):
        steps.append((time.perf_counter(), len(batch["targets"]["weight"])))
        return step(module, batch, index)

    with patch.object(TrainingModule, "training_step", timed):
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
