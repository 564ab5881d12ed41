"""DL2 files of made-up events, whose right figures are known."""

import warnings

import astropy.units as u
import numpy as np
import tables
from astropy.table import Table
from ctapipe.io import write_table

DL2 = "/dl2/event/subarray"
TRIGGER = "/dl1/event/subarray/trigger"
TRUTH = "/simulation/event/subarray/shower"
RUNS = "/configuration/simulation/run"


def made_up(primary, n=1200, reuse=3, seed=0, energy_range=(0.1, 30.0)):
    """Tables by path. The classes are 2 sigma apart for GNN, and 1 sigma for BDT."""
    rng = np.random.default_rng([seed, primary])
    shower, (low, high) = np.arange(n) // reuse, energy_range
    ids = {"obs_id": np.ones(n, "u8"), "event_id": np.arange(n, dtype="u8")}
    energy = 1 / rng.uniform(1 / high, 1 / low, n)[shower]
    alt, az = rng.uniform(68, 72, n)[shower], rng.uniform(-1, 1, n)[shower] % 360
    content = {
        TRIGGER: {
            "tels_with_trigger": np.arange(5) < rng.integers(2, 6, n)[:, None],
            "event_type": np.full(n, 32),
        },
        TRUTH: {
            "true_energy": energy * u.TeV,
            "true_alt": alt * u.deg,
            "true_az": az * u.deg,
            "true_core_x": 350 * np.sqrt(np.random.default_rng(seed).random(n)) * u.m,
            "true_core_y": np.zeros(n) * u.m,
            "true_shower_primary_id": np.full(n, primary),
        },
    }
    extras = {
        "trained_on": np.zeros(n, bool),
        "size": 1000 * energy * rng.lognormal(0, 0.3, n),
        "local_distance": rng.uniform(0, 0.75, n) * u.m,
        "noise": rng.normal(1, 0.02, n),
    }
    for prefix, group, spread in [("GNN", "classification", 1), ("BDT", "particle_type", 2)]:
        score = (1 if primary == 0 else -1) + rng.normal(0, spread, n)
        up, across = rng.normal(0, 0.05 * spread, (2, n))
        for name, columns in {
            group: {"prediction": 1 / (1 + np.exp(-score))},
            "energy": {
                "energy": energy * np.abs(rng.normal(1.03, 0.1 * spread, n)) * u.TeV,
                "energy_uncert": 0.1044 * spread * energy * u.TeV,
            },
            "geometry": {
                "alt": (alt + up) * u.deg,
                "az": (az + across / np.cos(np.deg2rad(alt))) % 360 * u.deg,
                "ang_distance_uncert": np.full(n, 1.515 * 0.05 * spread) * u.deg,
            },
        }.items():
            columns |= {"is_valid": np.ones(n, bool), **(extras if prefix == "GNN" else {})}
            content[f"{DL2}/{name}/{prefix}"] = {f"{prefix}_{k}": v for k, v in columns.items()}
    run = {
        "obs_id": [1],
        "energy_range_min": [low] * u.TeV,
        "energy_range_max": [high] * u.TeV,
        "spectral_index": [-2.0],
        "max_scatter_range": [350] * u.m,
        "min_viewcone_radius": [0] * u.deg,
        "max_viewcone_radius": [2.5] * u.deg,
        "n_showers": [n // reuse],
        "shower_reuse": [reuse],
    }
    return {path: Table({**ids, **columns}) for path, columns in content.items()} | {
        RUNS: Table(run)
    }


def without(content, *words):
    """The tables whose paths hold none of the words."""
    return {path: table for path, table in content.items() if not any(w in path for w in words)}


def write(path, content):
    with tables.open_file(path, "a") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", tables.NaturalNameWarning)
        if "/configuration/instrument" not in file:
            file.create_group("/configuration", "instrument", createparents=True)
        for node, table in content.items():
            write_table(table, file, node)
    return path
