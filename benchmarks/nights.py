"""What a model does on other nights, and how well matched simulations say so.

    python benchmarks/nights.py model.safetensors FOLDER simulated moon ordinary=0.895

FOLDER holds NIGHT_gamma.h5 and NIGHT_proton.h5 of the same showers for each night. The first night
is the training's, and fixes the cut at 80 %. A number after a night is its light.
"""

import argparse
import time
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.coordinates import angular_separation
from ctapipe.io import read_table

from ctapipe_gnn import load_model, match_night, score_file
from ctapipe_gnn.core.process import take_over_process
from ctapipe_gnn.evaluation.metrics import passing_at

BANDS_TEV, SCALE_TEV, CORE_DEG = [0.3, 1], (0.3, 5), 0.1


def scored(model, path, min_size, **options):
    """The selected events; one without a score counts as rejected."""
    table = score_file(model, path, **options)
    truth = read_table(path, "/simulation/event/subarray/shower")
    angles = [table["GNN_az"], table["GNN_alt"], truth["true_az"], truth["true_alt"]]
    columns = dict(
        gammaness=np.nan_to_num(table["GNN_prediction"], nan=-1),
        true_energy=truth["true_energy"],
        ratio=np.array(table["GNN_energy"]) / np.array(truth["true_energy"]),
        theta=np.rad2deg(angular_separation(*np.deg2rad(angles))),
    )
    selected = np.isfinite(table["GNN_local_distance"]) & (table["GNN_size"] >= min_size)
    return {name: np.array(values)[selected] for name, values in columns.items()}


def figures(gammas, cut):
    passes, energy = gammas["gammaness"] > cut, gammas["true_energy"]
    band = np.digitize(energy, BANDS_TEV)
    return dict(
        efficiency=passes.mean(),
        bands=np.bincount(band, passes) / np.bincount(band),
        passing=passes.sum(),
        core=np.sum(passes & (gammas["theta"] < CORE_DEG)),
        scale=np.nanmedian(gammas["ratio"][(energy > SCALE_TEV[0]) & (energy < SCALE_TEV[1])]),
        resolution=np.quantile(gammas["theta"][passes], 0.68),
    )


def cost(model, path):
    """The time of scoring, over that of the same network without measuring and mending."""
    models, seconds = [model, replace(model, baseline=None)], [[], []]
    for _ in range(3):
        for each, own in zip(models, seconds):
            started = time.perf_counter()
            score_file(each, path, allow_mismatch=True)
            own.append(time.perf_counter() - started)
    return min(seconds[0]) / min(seconds[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=load_model)
    parser.add_argument("folder", type=Path)
    parser.add_argument("nights", nargs="+")
    parser.add_argument("--min-size", type=float, default=0)
    parser.add_argument("--protons", nargs="*", default=[], help="nights to judge the rejection on")
    parser.add_argument("--no-match", action="store_true")
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    take_over_process()
    warnings.simplefilter("ignore")
    model, first, cut, usual = args.model, args.nights[0], None, None
    for night, _, light in (each.partition("=") for each in args.nights):
        paths = [args.folder / f"{n}_{p}.h5" for n in (night, first) for p in ("gamma", "proton")]
        if args.time:
            print(f"{night}: {cost(model, paths[0]):.2f} times as long")
            continue
        gammas = scored(model, paths[0], args.min_size)
        true = figures(gammas, cut := cut or np.quantile(gammas["gammaness"], 0.2))
        usual = usual or true
        cells = [night, f"{true['efficiency']:.1%}"]
        cells += [", ".join(f"{100 * x:+.1f}" for x in true["bands"] - usual["bands"])]
        cells += [f"{true['passing'] / usual['passing']:.2f}", f"{true['scale'] - 1:+.1%}"]
        cells += [f"{true['resolution']:.3f}"]
        if night != first and not args.no_match:
            file = match_night(model, paths[1], paths[3], light=float(light or 1))
            matched = figures(scored(model, paths[2], args.min_size, night=file), cut)
            names = "passing", "core", "scale", "resolution"
            cells += [f"{matched[name] / true[name] - 1:+.1%}" for name in names]
        if night in args.protons:
            protons = scored(model, paths[1], args.min_size)["gammaness"]
            cells += [f"protons {passing_at(gammas['gammaness'], protons, 0.8):.2%}"]
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
