"""Rate and peak memory of the default network on other arrays and other numbers of events.

    python benchmarks/scaling.py model.safetensors gamma.dl1.h5 proton.dl1.h5

The model is a stereo one. Larger arrays and cameras are made from the gamma file's events.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tables
from scipy.spatial import cKDTree

import ctapipe_gnn
from ctapipe_gnn.hardware import keep_freed_memory, torch_threads
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.layout import Layout, neighbour_table

MEASURED = """
import time
from ctapipe_gnn import applying, storing
from ctapipe_gnn.tools.{tool} import main
started = time.perf_counter()
try:
    main()
finally:
    peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")][0].split()[1]
    print(f"{{time.perf_counter() - started:.1f}} s, {{int(peak) / 1024:.0f}} MB")
"""


def rate(model, events):
    def score():
        started, inspected = time.perf_counter(), model.builder.inspect(events)
        model.network.infer(model.builder.build(inspected, inspected.selection.passed))
        return inspected.selection.passed.sum() / (time.perf_counter() - started)

    return max(score() for _ in range(10))


def with_silent_telescopes(events, n_telescopes):
    """The same events in a grid of telescopes 120 m apart, of which all others stay silent."""
    own = events.layout.telescopes
    spots = [(120.0 * (n // 10 - 4.4), 120.0 * (n % 10 - 4.4), 0.0) for n in range(100)]
    more = [replace(own[0], position=spot) for spot in spots[: n_telescopes - len(own)]]
    silent = np.pad(events.silent, ((0, 0), (0, len(more))), constant_values=True)
    return replace(events, layout=Layout((*own, *more)), silent=silent)


def with_large_cameras(events, copies):
    """Each camera amid copies of itself that see only noise."""
    kind = events.layout.kinds[0]
    pixels = np.concatenate([kind.pixels + 3 * kind.radii[-1] * n for n in range(copies)])
    pairs = cKDTree(pixels).query_pairs(1.2 * kind.pitch, output_type="ndarray")
    neighbours = neighbour_table(*np.concatenate([pairs, pairs[:, ::-1]]).T, len(pixels))
    large = replace(kind, pixels=pixels, neighbours=neighbours)
    layout = Layout(tuple(replace(tel, kind=large) for tel in events.layout.telescopes))
    charge, time = (a.reshape(-1, len(kind.pixels)) for a in (events.charge, events.time))
    noise = np.random.default_rng(0).normal(0, 0.9, (len(charge), len(pixels) - len(kind.pixels)))
    charge = np.hstack([charge, noise], dtype=np.float32).ravel()
    return replace(events, layout=layout, charge=charge, time=np.tile(time, copies).ravel())


def repeated(source, path, times):
    """The file's events ``times`` over, without the true images."""
    shutil.copyfile(source, path)
    with tables.open_file(path, "a") as file:
        file.remove_node("/simulation/event/telescope", recursive=True)
        for table in file.walk_nodes("/", "Table"):
            if "event_id" in table.colnames:
                rows = table[:]
                for _ in range(times - 1):
                    table.append(rows)
    return path


def measured(tool, *arguments):
    command = [
        sys.executable,
        "-c",
        MEASURED.format(tool=tool),
        *map(str, arguments),
        "--overwrite",
    ]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "gamma", "proton"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    model = ctapipe_gnn.load_model(args.model)
    with open_input(args.gamma) as reader:
        events = next(reader.chunks(ctapipe_gnn.Scorer(model, reader.subarray).layout)).events
    first = np.flatnonzero(model.builder.inspect(events).selection.passed)[:1]
    large = with_large_cameras(events.take(np.arange(60)), 12)
    cases = {
        f"{len(events.layout)} telescopes": events,
        "100 telescopes, the same ones triggered": with_silent_telescopes(events, 100),
        f"{large.layout.n_pixels[0]} pixels a camera": large,
        "one event at a time": events.take(first),
    }
    keep_freed_memory()
    with torch_threads(1):
        for name, batch in cases.items():
            print(
                f"{name}: {rate(model, batch):.0f} events/s on one core, without files", flush=True
            )

    with tempfile.TemporaryDirectory() as folder:
        log = f"--provenance-log={folder}/log"
        telescopes = [f"--allowed-tels={tel_id}" for tel_id in model.layout.tel_ids]
        for times in (1, 10):
            gamma = repeated(args.gamma, f"{folder}/gamma.h5", times)
            lines = measured("apply", "-m", args.model, "-i", gamma, "-o", f"{folder}/out.h5", log)
            print(f"apply, {lines[0].split(': ')[-1]}: {lines[-1]}", flush=True)
            files = [
                "--signal",
                gamma,
                "--background",
                args.proton,
                "-o",
                f"{folder}/m.safetensors",
            ]
            lines = measured("train", *files, *telescopes, "--max-epochs=1", log)
            print(f"train one epoch with {times} times the gammas: {lines[-1]}", flush=True)


if __name__ == "__main__":
    main()
