"""What the benchmarks share."""

import time

from ctapipe_gnn.inference.matching import layout_for
from ctapipe_gnn.io.opening import open_input


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def first_events(model, path, chunk_size=None):
    with open_input(path) as reader:
        layout = layout_for(model, reader.subarray)
        return next(reader.chunks(layout, chunk_size)).events


def run_tool(tool, *arguments):
    try:
        tool().run([*map(str, arguments), "--overwrite", "--quiet"])
    except SystemExit as stop:
        assert not stop.code, f"{tool.name} failed"
