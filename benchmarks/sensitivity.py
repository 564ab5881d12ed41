"""Take DL2 files of the shower library through ctapipe's IRF tools, and draw the sensitivities."""

import argparse
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import astropy.units as u
import numpy as np
from astropy.table import QTable
from ctapipe.core import run_tool
from ctapipe.tools.compute_irf import IrfTool
from ctapipe.tools.optimize_event_selection import EventSelectionOptimizer
from matplotlib.figure import Figure
from pyirf.spectral import CRAB_HEGRA
from pyirf.utils import cone_solid_angle

CONFIGS = files("ctapipe_gnn") / "resources" / "irf"
LABELS = {
    "bdt": "BDT",
    "bdt_mono": "BDT, mono",
    "gnn_hillas": "GNN, with the baseline's energy and direction",
    "gnn": "GNN, with its own energy and direction",
}
UNIT = u.Unit("erg cm-2 s-1")
FEW_PROTONS = 10


def sensitivity(config: str, gamma: Path, proton: Path) -> QTable:
    """A row for each energy bin: the faintest point source, and the simulated protons passing."""
    common = [f"--config={CONFIGS / f'{name}.yaml'}" for name in (config, "library")]
    common += [f"--gamma-file={gamma.resolve()}", f"--proton-file={proton.resolve()}"]
    outputs = ["--output=irf.fits", "--benchmark-output=benchmarks.fits"]
    with TemporaryDirectory() as folder:
        run_tool(EventSelectionOptimizer(), [*common, "--output=cuts.fits"], cwd=folder)
        run_tool(IrfTool(), [*common, "--cuts=cuts.fits", *outputs], cwd=folder)
        table = QTable.read(Path(folder, "benchmarks.fits"), "SENSITIVITY")
        theta = QTable.read(Path(folder, "cuts.fits"), "RAD_MAX")["cut"]
    [row] = table
    # N_BACKGROUND is scaled from the whole offset bin to the off regions.
    field = cone_solid_angle(row["THETA_HI"]) - cone_solid_angle(row["THETA_LO"])
    scale = (cone_solid_angle(theta) / table.meta["ALPHA"] / field).to_value(u.one)
    return QTable(
        {
            "low": row["ENERG_LO"],
            "high": row["ENERG_HI"],
            "flux": row["ENERGY_FLUX_SENSITIVITY"][0].to(UNIT),
            "protons": np.round(row["N_BACKGROUND"][0] / scale).astype(int),
        }
    )


def draw(curves: dict[str, QTable]) -> Figure:
    """The curves, beside fractions of the Crab's flux."""
    figure = Figure(figsize=(7, 4.8), layout="constrained")
    ax = figure.subplots()
    for label, curve in curves.items():
        low, high = curve["low"].to_value(u.TeV), curve["high"].to_value(u.TeV)
        centre, flux = np.sqrt(low * high), curve["flux"].value
        bars = ax.errorbar(centre, flux, xerr=[centre - low, high - centre], fmt="o", label=label)
        few = curve["protons"] < FEW_PROTONS
        ax.plot(centre[few], flux[few], "o", color=bars[0].get_color(), mfc="white", zorder=3)
    energy = np.array([low[0], high[-1]]) * u.TeV
    for share in (0.1, 0.01):
        crab = (share * CRAB_HEGRA(energy) * energy**2).to_value(UNIT)
        ax.plot(energy.value, crab, ":", color="grey")
        ax.annotate(f"{share:.0%} Crab", (energy[0].value, crab[0]), color="grey", va="bottom")
    ax.set(
        xscale="log",
        yscale="log",
        xlabel="Reconstructed energy / TeV",
        ylabel=f"$E^2$ × flux sensitivity / ({UNIT:latex_inline})",
        title="Our shower library, 50 hours; not the performance of an instrument",
    )
    ax.legend(title=f"Open markers: under {FEW_PROTONS} simulated protons pass")
    ax.grid(alpha=0.3)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gamma", type=Path, required=True, help="DL2 file")
    parser.add_argument("--proton", type=Path, required=True, help="DL2 file")
    parser.add_argument("--configs", nargs="+", choices=LABELS, default=["bdt", "gnn_hillas"])
    default = Path(__file__).parents[1] / "docs" / "images" / "sensitivity.png"
    parser.add_argument("--output", type=Path, default=default)
    args = parser.parse_args()

    curves = {LABELS[name]: sensitivity(name, args.gamma, args.proton) for name in args.configs}
    for label, curve in curves.items():
        print(f"\n{label}")
        for name in ("low", "high", "flux"):
            curve[name].info.format = ".3g"
        curve.pprint_all()
    args.output.parent.mkdir(parents=True, exist_ok=True)
    draw(curves).savefig(args.output, dpi=120)


if __name__ == "__main__":
    main()
