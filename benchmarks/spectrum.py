"""A point source among cosmic rays, from DL1 through DL3 to a spectrum fitted by Gammapy.

    python benchmarks/spectrum.py model.safetensors --source s.h5 --cosmic-rays p.h5 \\
        --gammas gamma.h5 --protons proton.h5 --light 0.895

The first two files are of the night, the last two as the model was trained. The source is the
library's, 0.7 deg below the pointing. The IRFs are made with and without matching.
"""

import argparse
import warnings
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import astropy.units as u
import numpy as np
from ctapipe.core import run_tool
from ctapipe.io import read_table
from ctapipe.tools.compute_irf import IrfTool
from ctapipe.tools.optimize_event_selection import EventSelectionOptimizer
from gammapy.data import DataStore
from gammapy.datasets import SpectrumDataset
from gammapy.makers import (
    ReflectedRegionsBackgroundMaker,
    SpectrumDatasetMaker,
    WobbleRegionsFinder,
)
from gammapy.maps import MapAxis, RegionGeom
from gammapy.modeling import Fit
from gammapy.modeling.models import PowerLawSpectralModel, SkyModel
from regions import PointSkyRegion

from ctapipe_gnn import apply_file, match_night, write_dl3
from ctapipe_gnn.demo import sky_position, write_observed

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"
SECONDS, PIVOT = 60, 0.5 * u.TeV


def injected(path):
    """The flux at `PIVOT` of an E^-2 spectrum."""
    [run] = read_table(path, "/configuration/simulation/run")
    rate = run["n_showers"] * run["shower_reuse"] / (SECONDS * u.s)
    per_energy = (1 / run["energy_range_min"] - 1 / run["energy_range_max"]) / u.TeV
    return rate / (np.pi * (run["max_scatter_range"] * u.m) ** 2) / per_energy / PIVOT**2


def fitted(folder):
    common = [f"--config={CONFIGS / name}.yaml" for name in ("gnn", "library")]
    common += ["--gamma-file=gamma.h5", "--overwrite"]
    run_tool(EventSelectionOptimizer(), [*common, "--output=cuts.fits"], cwd=folder)
    irfs = ["--cuts=cuts.fits", "--output=irf.fits", "--no-do-background"]
    run_tool(IrfTool(), [*common, *irfs], cwd=folder)
    write_dl3(
        folder / "run.h5", folder, folder / "cuts.fits", folder / "irf.fits", [20], overwrite=True
    )

    [run] = DataStore.from_dir(folder).get_observations(required_irf="point-like")
    energy = MapAxis.from_energy_bounds(10 ** (-2 / 3), 10, 5, unit="TeV")
    true_energy = MapAxis.from_energy_bounds(0.05, 15, 50, unit="TeV", name="energy_true")
    geometry = RegionGeom.create(PointSkyRegion(sky_position(69.3, 0)), axes=[energy])
    empty = SpectrumDataset.create(geometry, energy_axis_true=true_energy)
    dataset = SpectrumDatasetMaker(["counts", "exposure", "edisp"]).run(empty, run)
    dataset = ReflectedRegionsBackgroundMaker(WobbleRegionsFinder(1)).run(dataset, run)
    spectrum = PowerLawSpectralModel(index=2.3, amplitude="1e-9 cm-2 s-1 TeV-1", reference=PIVOT)
    dataset.models = SkyModel(spectrum, name="source")
    Fit().run([dataset])
    return spectrum, dataset.info_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    for name in ("source", "cosmic-rays", "gammas", "protons"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--light", type=float)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with TemporaryDirectory() as name:
        folder = Path(name)
        run = write_observed([args.source, args.cosmic_rays], folder / "run.dl1.h5", SECONDS)
        options = dict(write_images=False, overwrite=True)
        apply_file(args.model, run, folder / "run.h5", **options)
        for night in (match_night(args.model, run, args.protons, light=args.light), None):
            apply_file(args.model, args.gammas, folder / "gamma.h5", night=night, **options)
            spectrum, about = fitted(folder)
            flux = (spectrum.amplitude.quantity / injected(args.source)).to_value(u.one)
            print(
                f"{'matched' if night else 'as simulated'}: {about['counts']} events, flux "
                f"{flux:.3f} +- {flux * spectrum.amplitude.error / spectrum.amplitude.value:.3f} "
                f"of the injected, index {spectrum.index.value:.3f} +- {spectrum.index.error:.3f}"
            )


if __name__ == "__main__":
    main()
