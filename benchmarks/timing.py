"""What the benchmarks share."""

import time


def seconds(function, *args, **kwargs):
    started = time.perf_counter()
    function(*args, **kwargs)
    return time.perf_counter() - started


def run_tool(tool, *arguments):
    try:
        tool().run([*map(str, arguments), "--overwrite", "--quiet"])
    except SystemExit as stop:
        assert not stop.code, f"{tool.name} failed"
