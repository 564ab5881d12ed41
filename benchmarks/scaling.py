"""Scoring rates on other arrays and cameras, and with other models.

    python benchmarks/scaling.py gamma.dl1.h5 stereo.safetensors mono.safetensors

The first model is a stereo one. Larger arrays and cameras are made from the file's events.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.spatial import cKDTree
from timing import first_events

import ctapipe_gnn
from ctapipe_gnn.core.hardware import torch_threads
from ctapipe_gnn.core.process import keep_freed_memory
from ctapipe_gnn.data.layout import Layout, neighbour_table


def rate(model, events):
    def score():
        started, inspected = time.perf_counter(), model.builder.inspect(events)
        model.network.infer(model.builder.build(inspected, inspected.selection.passed))
        return inspected.selection.passed.sum() / (time.perf_counter() - started)

    return max(score() for _ in range(10))


def file_rate(model, path):
    def apply():
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            _, n_scored = ctapipe_gnn.apply_file(model, path, f"{folder}/out.h5")
            return n_scored / (time.perf_counter() - started)

    return max(apply() for _ in range(3))


def with_silent_telescopes(events, n_telescopes):
    """The same events in a grid of telescopes 120 m apart, of which all others stay silent."""
    own = events.layout.telescopes
    spots = [(120.0 * (n // 10 - 4.4), 120.0 * (n % 10 - 4.4), 0.0) for n in range(100)]
    more = [replace(own[0], position=spot) for spot in spots[: n_telescopes - len(own)]]
    silent = np.pad(events.silent, ((0, 0), (0, len(more))), constant_values=True)
    return replace(events, layout=Layout((*own, *more)), silent=silent)


def with_large_cameras(events, copies):
    """Each camera amid copies of itself that see only noise."""
    tel_type = events.layout.types[0]
    pixels = np.concatenate([tel_type.pixels + 3 * tel_type.radii[-1] * n for n in range(copies)])
    pairs = cKDTree(pixels).query_pairs(1.2 * tel_type.pitch, output_type="ndarray")
    neighbours = neighbour_table(*np.concatenate([pairs, pairs[:, ::-1]]).T, len(pixels))
    large = replace(tel_type, pixels=pixels, neighbours=neighbours)
    layout = Layout(tuple(replace(tel, type=large) for tel in events.layout.telescopes))
    charge, time = (a.reshape(-1, len(tel_type.pixels)) for a in (events.charge, events.time))
    noise = np.random.default_rng(0).normal(
        0, 0.9, (len(charge), len(pixels) - len(tel_type.pixels))
    )
    charge = np.hstack([charge, noise], dtype=np.float32).ravel()
    return replace(events, layout=layout, charge=charge, time=np.tile(time, copies).ravel())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gamma", type=Path)
    parser.add_argument("model", type=Path)
    parser.add_argument("other_models", type=Path, nargs="*")
    args = parser.parse_args()
    model = ctapipe_gnn.load_model(args.model)
    events = first_events(model, args.gamma)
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

    for path in (args.model, *args.other_models):
        print(f"{path.name}: {file_rate(path, args.gamma):.0f} events/s from file to file")


if __name__ == "__main__":
    main()
