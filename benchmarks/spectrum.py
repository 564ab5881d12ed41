"""A point source among cosmic rays: its spectrum as Gammapy fits it, and the time to detect it.

    python benchmarks/spectrum.py model.safetensors --source s.h5 --cosmic-rays p.h5 \\
        --gammas gamma.h5 --protons proton.h5 --light 0.895 --trees s.bdt.h5 p.bdt.h5 gamma.bdt.h5

The first two files are of the night, the last two as the model was trained. The source is the
library's, 0.7 deg below the pointing. The network's IRFs are made with and without matching.
--trees takes the baseline's DL2 of the source and the cosmic rays, then of the gammas for each IRF.
"""

import argparse
import operator
import warnings
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import astropy.units as u
import numpy as np
from astropy.coordinates import angular_separation
from astropy.table import QTable
from ctapipe.core import run_tool
from ctapipe.io import TableLoader, read_table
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
from pyirf.cuts import evaluate_binned_cut
from pyirf.simulations import SimulatedEventsInfo
from pyirf.spectral import CRAB_HEGRA, IRFDOC_PROTON_SPECTRUM, PowerLaw, calculate_event_weights
from pyirf.statistics import li_ma_significance
from regions import PointSkyRegion
from rejection import resampled

from ctapipe_gnn import apply_file, match_night, write_dl3
from ctapipe_gnn.demo import sky_position, write_observed

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"
#: of gammaness, energy and direction, by the name of the configuration
PREFIXES = dict(gnn=("GNN",) * 3, bdt=("BDT", "BDTEnergy", "HillasReconstructor"))
#: So short that the sky does not turn, since the trees' directions do not follow it.
DURATION = 2 * u.s
LOWEST, PIVOT = 10 ** (-2 / 3) * u.TeV, 0.5 * u.TeV
POINTING, SOURCE = [0, 70] * u.deg, [0, 69.3] * u.deg
#: The cosmic rays within this angle of the pointing give the background; five off regions.
FIELD, ALPHA, SHARE_OF_CRAB = 1.5 * u.deg, 0.2, 0.01


def thrown(path, duration, is_point):
    """The spectrum that a file's showers have if they arrive within this time."""
    runs = read_table(path, "/configuration/simulation/run")
    info = SimulatedEventsInfo(
        int(np.sum(runs["n_showers"] * runs["shower_reuse"])),
        *(runs[f"energy_range_{end}"].quantity[0] for end in ("min", "max")),
        runs["max_scatter_range"].quantity[0],
        runs["spectral_index"][0],
        0 * u.deg,
        runs["max_viewcone_radius"].quantity[0] * (not is_point),
    )
    return PowerLaw.from_simulation(info, duration)


def fitted(folder, config, run, gammas):
    """Leaves cuts.fits in the folder."""
    common = [f"--config={CONFIGS / name}.yaml" for name in (config, "library")]
    common += [f"--gamma-file={gammas}", "--overwrite"]
    run_tool(EventSelectionOptimizer(), [*common, "--output=cuts.fits"], cwd=folder)
    irfs = ["--cuts=cuts.fits", "--output=irf.fits", "--no-do-background"]
    run_tool(IrfTool(), [*common, *irfs], cwd=folder)
    write_dl3(run, folder, folder / "cuts.fits", folder / "irf.fits", [20], overwrite=True)

    [observation] = DataStore.from_dir(folder).get_observations(required_irf="point-like")
    energy = MapAxis.from_energy_bounds(LOWEST, 10 * u.TeV, 5)
    true_energy = MapAxis.from_energy_bounds(0.05, 15, 50, unit="TeV", name="energy_true")
    geometry = RegionGeom.create(PointSkyRegion(sky_position(69.3, 0)), axes=[energy])
    empty = SpectrumDataset.create(geometry, energy_axis_true=true_energy)
    dataset = SpectrumDatasetMaker(["counts", "exposure", "edisp"]).run(empty, observation)
    dataset = ReflectedRegionsBackgroundMaker(WobbleRegionsFinder(1)).run(dataset, observation)
    spectrum = PowerLawSpectralModel(index=2.3, amplitude="3e-8 cm-2 s-1 TeV-1", reference=PIVOT)
    dataset.models = SkyModel(spectrum, name="source")
    Fit().run([dataset])
    return spectrum


def hourly_counts(path, config, cuts, is_source):
    """The events of a simulation, with what each adds to the on region in an hour."""
    with TableLoader(path) as loader:
        events = loader.read_subarray_events()
    names = zip(np.repeat(PREFIXES[config], [1, 1, 2]), ("prediction", "energy", "az", "alt"))
    gammaness, energy, *direction = (events[f"{p}_{name}"].quantity for p, name in names)
    gh_cuts, theta_cuts = (QTable.read(cuts, name) for name in ("GH_CUTS", "RAD_MAX"))
    passed = (energy > LOWEST) & evaluate_binned_cut(gammaness, energy, gh_cuts, operator.ge)
    radius = theta_cuts["cut"][theta_cuts["low"].searchsorted(energy) - 1]
    if is_source:
        share, flux = (angular_separation(*direction, *SOURCE) < radius) * SHARE_OF_CRAB, CRAB_HEGRA
    else:
        share = (angular_separation(*direction, *POINTING) < FIELD) * (radius / FIELD) ** 2
        flux = IRFDOC_PROTON_SPECTRUM
    spectra = flux, thrown(path, 1 * u.h, is_source)
    weight = calculate_event_weights(events["true_energy"].quantity, *spectra)
    events["counts"] = np.asarray(weight * share * passed)
    return events[events["counts"] > 0]


def hours_to_five_sigma(source, cosmic_rays, config, cuts):
    """With its error, from resampling whole showers."""
    samples = [hourly_counts(path, config, cuts, path is source) for path in (source, cosmic_rays)]

    def hours(weights):
        excess, background = (np.sum(s["counts"] * w) for s, w in zip(samples, weights))
        return (5 / li_ma_significance(excess + background, background / ALPHA, ALPHA)) ** 2

    rng = np.random.default_rng(0)
    error = np.std([hours([resampled(each, rng) for each in samples]) for _ in range(300)])
    return f"{hours([1, 1]):.1f} +- {error:.1f} h to 5 sigma ({len(samples[1])} protons)"


def report(label, config, folder, run, gammas, source, cosmic_rays):
    spectrum = fitted(folder, config, run, gammas)
    injected = thrown(source, DURATION, is_point=True)(PIVOT).to_value(spectrum.amplitude.unit)
    print(
        f"{label}: flux {spectrum.amplitude.value / injected:.3f} +- "
        f"{spectrum.amplitude.error / injected:.3f} of the injected, index "
        f"{spectrum.index.value:.3f} +- {spectrum.index.error:.3f};",
        hours_to_five_sigma(source, cosmic_rays, config, folder / "cuts.fits"),
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    for name in ("source", "cosmic-rays", "gammas", "protons"):
        parser.add_argument(f"--{name}", required=True)
    parser.add_argument("--light", type=float)
    parser.add_argument("--trees", type=lambda path: Path(path).absolute(), nargs="+", default=[])
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    energies = np.unique(
        read_table(args.source, "/simulation/event/subarray/shower")["true_energy"]
    )
    n_showers = np.count_nonzero(energies > LOWEST.value)
    print(f"{n_showers} showers above {LOWEST:.2f}: both figures scatter by {n_showers**-0.5:.3f}")
    with TemporaryDirectory() as name:
        folder, inputs = Path(name), (args.source, args.cosmic_rays)

        def scored(path, name, night=None):
            options = dict(write_images=False, overwrite=True, night=night)
            apply_file(args.model, path, folder / name, **options)
            return folder / name

        observed = write_observed(inputs, folder / "run.dl1.h5", DURATION.value)
        run, parts = scored(observed, "run.h5"), list(map(scored, inputs, ("s.h5", "p.h5")))
        matched = match_night(args.model, observed, args.protons, light=args.light)
        for label, night in (("network, matched", matched), ("network, as simulated", None)):
            report(label, "gnn", folder, run, scored(args.gammas, "gamma.h5", night), *parts)
        for gammas in args.trees[2:]:
            run = write_observed(args.trees[:2], folder / "run.h5", DURATION.value)
            report(f"trees, {gammas.name}", "bdt", folder, run, gammas, *args.trees[:2])


if __name__ == "__main__":
    main()
