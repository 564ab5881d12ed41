"""The speed table, for any pair of DL1 files with images. Run it on a quiet machine.

    python benchmarks/speed.py gamma.dl1.h5 proton.dl1.h5 --allowed-tels 1 2 3 4

Rates count the selected events. Imports and compilation are left out by a warm-up.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from ctapipe.calib import CameraCalibrator
from ctapipe.image import dilate, tailcuts_clean
from ctapipe.io import EventSource
from ctapipe.tools.process import ProcessorTool
from joblib.externals.loky import ProcessPoolExecutor
from longer_files import repeat_simtel
from scipy.spatial import cKDTree
from timing import first_events, run_tool, seconds, timed_steps
from torch_geometric.data import Batch

import ctapipe_gnn
from ctapipe_gnn.core.parallel import available_cores
from ctapipe_gnn.core.process import take_over_process
from ctapipe_gnn.graphs.pyg import to_data_list
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.reconstructor import GNNReconstructor
from ctapipe_gnn.tools.apply import ApplyGNNTool

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from plain_pyg import plain_copy

NETWORKS = ("tagconv", "edgeconv", "showernet")
PLAIN_BATCH = 96


def row(path, ours, other, unit="events/s"):
    print(f"| {path} | {ours:.4g} | {other:.4g} | {unit} | {ours / other:.3g} |", flush=True)


def in_own_process(function, *arguments, **environment):
    with ProcessPoolExecutor(1, env=environment) as pool:
        return pool.submit(function, *arguments).result()


def plain_rates(name, paths):
    """Scoring and training rates of plain PyG on ready-made batches, in a process of its own.

    A tool tunes its process's memory allocator, which a user of plain PyG would not have.
    """
    model = ctapipe_gnn.load_model(f"{name}.safetensors")
    graphs = []
    for path in paths:
        inspected = model.builder.inspect(first_events(model, path))
        built = model.builder.build(inspected, inspected.selection.passed)
        graphs.append(to_data_list(built, model.layout))
    n_slots = 1 if model.mono else len(model.layout)
    half = n_slots * PLAIN_BATCH // 2
    batches = [
        Batch.from_data_list([graph for part in graphs for graph in part[start : start + half]])
        for start in range(0, min(3 * half, *map(len, graphs)), half)
    ]
    n_events = sum(batch.num_graphs for batch in batches) / n_slots
    plain = plain_copy(model.network, name, n_slots)
    optimizer = torch.optim.Adam(plain.parameters(), amsgrad=True)

    def step(batch):
        optimizer.zero_grad()
        classes = plain(batch)
        torch.nn.functional.cross_entropy(classes, torch.arange(len(classes)) % 2).backward()
        optimizer.step()

    rates = []
    for training, work in ((False, plain), (True, step)):
        plain.train(training)
        with torch.set_grad_enabled(training):
            work(batches[0])
            rates.append(n_events / sum(min(seconds(work, b) for _ in range(3)) for b in batches))
    return rates


def training_rate(name, args):
    """Train for a while: the rate of the steps with their loading, and that of loading alone."""
    warnings.simplefilter("ignore")
    take_over_process()
    options = dict(
        architecture=name, allowed_tels=args.allowed_tels, max_time=args.training_seconds
    )
    with timed_steps() as steps:
        ctapipe_gnn.train(
            args.gamma, args.proton, f"{name}.safetensors", overwrite=True, verbose=False, **options
        )
    return steps.rate(), np.median(steps.loading)


def applying_rate(name, paths):
    model = ctapipe_gnn.load_model(f"{name}.safetensors")
    scorer_input = first_events(model, paths[0])
    inspected = model.builder.inspect(scorer_input)
    model.network.infer(model.builder.build(inspected, inspected.selection.passed))
    n_events = taken = 0
    for path in paths:
        taken += seconds(
            run_tool, ApplyGNNTool, "-m", f"{name}.safetensors", "-i", path, "-o", "out.h5"
        )
        with open_input("out.h5") as reader:
            [table] = [
                t for t in reader.file.walk_nodes("/dl2/event/subarray") if t._v_name == "GNN"
            ]
            n_events += table.col("GNN_is_valid").sum()
    return n_events / taken


def serial_rate(path, n_threads):
    """All events over the CPU time of the one thread that reads and writes: no job is faster."""
    rates, options = [], dict(overwrite=True, n_threads=n_threads)
    for _ in range(3):
        started = time.thread_time()
        n_events, _ = ctapipe_gnn.apply_file("showernet.safetensors", path, "out.h5", **options)
        rates.append(n_events / (time.thread_time() - started))
    return max(rates)


def graph_rates(path):
    model = ctapipe_gnn.load_model("tagconv.safetensors")
    events = first_events(model, path).as_mono()
    builder = replace(model.builder, mono=True)
    with open_input(path) as reader:
        geometries = [reader.subarray.tel[n].camera.geometry for n in events.layout.tel_ids]

    def ours():
        inspected = builder.inspect(events)
        builder.build(inspected, inspected.cleaned.size > 0)

    def theirs():
        for index, image in zip(events.telescope, np.split(events.charge, events.images.ptr[1:-1])):
            mask = tailcuts_clean(geometries[index], image, 7, 4)
            if mask.any():
                for _ in range(4):
                    mask = dilate(geometries[index], mask)
                points = events.layout.telescopes[index].type.pixels[mask & (image >= 0)]
                cKDTree(points).query(points, 7)

    return [len(events) / min(seconds(work) for _ in range(5)) for work in (ours, theirs)]


def stage_seconds(args):
    """The event loop of ctapipe-process with Hillas stereo, with the stage and without."""
    start, taken = ProcessorTool.start, []
    ProcessorTool.start = lambda tool: taken.append(seconds(start, tool))
    common = ["-i", args.gamma, "-o", "stage.h5", "--write-showers"]
    common += [f"--allowed-tels={tel_id}" for tel_id in args.allowed_tels]
    common += ["--reconstructor=HillasReconstructor"]
    stage = [f"--reconstructor={GNNReconstructor.__name__}"]
    stage += ["--GNNReconstructor.load_path=showernet.safetensors"]
    for n_events, extra in ((20, stage), *[(300, stage), (300, [])] * 8):
        run_tool(ProcessorTool, *common, *extra, f"--max-events={n_events}")
    ProcessorTool.start = start
    return np.median(taken[1::2]), np.median(taken[2::2])


def simtel_rows(source, min_events):
    """The file is repeated to that length. The best of three turns counts."""
    path = "raw.simtel.zst"
    n_events = repeat_simtel(source, path, min_events)

    def calibrate():
        with EventSource(path) as source:
            calibrator = CameraCalibrator(subarray=source.subarray)
            for event in source:
                calibrator(event)

    # Few events, repeated, make pixels look dead.
    model = "simtel.safetensors"
    arguments = (ApplyGNNTool, "-m", model, "-i", path, "-o", "out.h5", "--allow-mismatch")
    works = {
        "a table": lambda: ctapipe_gnn.score_file(model, path, allow_mismatch=True),
        "DL2": lambda: run_tool(*arguments),
        "DL2 without images": lambda: run_tool(*arguments, "--no-images"),
    }
    *ours, reference = np.min([[*map(seconds, [*works.values(), calibrate])] for _ in range(3)], 0)
    for name, taken in zip(works, ours):
        row(f"{n_events} sim_telarray events to {name}, against calibrating", taken, reference, "s")


def command_seconds(command):
    return min(seconds(subprocess.run, command, capture_output=True, check=True) for _ in range(2))


def help_seconds(tool):
    return command_seconds([Path(sys.executable).with_name(tool), "--help"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gamma", type=os.path.abspath)
    parser.add_argument("proton", type=os.path.abspath)
    parser.add_argument("--allowed-tels", type=int, nargs="*", default=[])
    parser.add_argument("--simtel", type=os.path.abspath, nargs=2, metavar=("GAMMA", "PROTON"))
    parser.add_argument("--raw-events", type=int, nargs="+", default=[1, 4000])
    parser.add_argument("--training-seconds", type=float, default=25)
    args = parser.parse_args()
    paths = [args.gamma, args.proton]
    warnings.simplefilter("ignore")
    take_over_process()  # as the tools do
    torch.set_num_threads(available_cores())
    print(f"{available_cores()} cores, torch {torch.__version__}\n")
    print("| Path | Ours | Baseline | Unit | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        plain = {}
        for name in NETWORKS:
            trained, _ = in_own_process(training_rate, name, args)
            if name != "showernet":
                plain[name] = in_own_process(plain_rates, name, paths)
            versus = name if name in plain else "tagconv"
            row(
                f"apply {name}, against plain {versus}",
                applying_rate(name, paths),
                plain[versus][0],
            )
            row(f"train {name}, against plain {versus}", trained, plain[versus][1])
        on_one, loading = in_own_process(training_rate, "showernet", args, OMP_NUM_THREADS="1")
        row("train showernet, against one core", trained, on_one)
        row("its loader alone, against training on one core", loading, on_one)
        bounds = (serial_rate(args.gamma, n_threads) for n_threads in (16, 2))
        row("the serial part of applying with 16 threads, against 2", *bounds)
        row(
            "cleaning and graphs, against ctapipe and KD-trees",
            *graph_rates(args.gamma),
            "images/s",
        )
        if len(args.allowed_tels) != 1:
            row("ctapipe-process with the stage, against without", *stage_seconds(args), "s")
        if args.simtel:
            ctapipe_gnn.train(*args.simtel, "simtel.safetensors", max_epochs=1, verbose=False)
            for n_events in args.raw_events:
                simtel_rows(args.simtel[1], n_events)
        reference = help_seconds("ctapipe-process")
        job = [Path(sys.executable).with_name("ctapipe-apply-gnn"), "--overwrite", "--quiet"]
        job += ["-m", "showernet.safetensors", "-i", args.proton, "-o", "out.h5"]
        imports = [sys.executable, "-c", "import ctapipe.io, torch"]
        row("a job on the protons, against imports", *map(command_seconds, (job, imports)), "s")
        for tool in ("ctapipe-apply-gnn", "ctapipe-train-gnn"):
            row(f"{tool} --help, against ctapipe-process", help_seconds(tool), reference, "s")


if __name__ == "__main__":
    main()
