"""ctapipe's cuts and IRFs, interpolated to the zenith angle of a run."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np
from astropy.io import fits
from astropy.table import QTable
from ctapipe.irf import OptimizationResult
from pyirf import interpolation

from ..core.files import check_input
from ..data.sky import SAME_AIRMASS, log_airmass
from ..errors import InputError
from ..io.faults import naming

#: ctapipe's name of each response, with its column and its type in GADF's index.
RESPONSES = {
    "EFFECTIVE AREA": ("EFFAREA", "aeff"),
    "ENERGY DISPERSION": ("MATRIX", "edisp"),
    "PSF": ("RPSF", "psf"),
    "BACKGROUND": ("BKG", "bkg"),
    "RAD_MAX": ("RAD_MAX", "rad_max"),
}


class Response(NamedTuple):
    #: pyirf's binned cuts, on the gammaness and perhaps on the multiplicity
    cuts: dict[str, QTable]
    hdus: dict[str, fits.BinTableHDU]


class Responses:
    """A pair of files from ctapipe's tools for each zenith angle; one pair may lack its angle."""

    def __init__(self, cuts: Sequence[Path], irfs: Sequence[Path], zeniths_deg: Sequence[float]):
        n = len(irfs)
        if not 0 < n == len(cuts) or len(set(zeniths_deg)) not in (n, 0 if n == 1 else n):
            raise InputError("Give --cuts, --irf and a --zenith of its own for each pointing.")
        if not all(0 <= zenith < 90 for zenith in zeniths_deg):
            raise InputError("Give each --zenith in degrees, from 0 to below 90.")
        order = np.argsort(zeniths_deg or [0])
        self._zeniths = np.sort(zeniths_deg)
        results = [_read_cuts(cuts[number]) for number in order]
        self.classifier, self.quality = results[0].clf_prefix, results[0].quality_query
        self._nodes = [Response(_binned(r), _read_irfs(irfs[n])) for r, n in zip(results, order)]
        for number, result, node in zip(order, results, self._nodes):
            is_alike = (result.clf_prefix, result.quality_query.quality_criteria) == (
                self.classifier,
                self.quality.quality_criteria,
            )
            if not is_alike or _axes(node) != _axes(self._nodes[0]):
                raise InputError(
                    f"'{cuts[number]}' and '{irfs[number]}' have other bins, criteria or tables "
                    "than those of another pointing. Make all with one configuration."
                )

    def at(self, zenith_deg: float) -> Response:
        if not len(self._zeniths):
            return self._nodes[0]
        known, wanted = (
            log_airmass(np.deg2rad(90 - z)) for z in (self._zeniths, np.array(zenith_deg))
        )
        if not known[0] - SAME_AIRMASS <= wanted <= known[-1] + SAME_AIRMASS:
            raise InputError(
                f"It is at a zenith angle of {zenith_deg:.1f} deg, and the IRFs are for "
                f"{', '.join(f'{z:g}' for z in self._zeniths)} deg. Give IRFs at or around it."
            )
        upper = int(known.searchsorted(wanted))
        if upper in (0, len(known)):
            return self._nodes[min(upper, len(known) - 1)]
        share = float((wanted - known[upper - 1]) / (known[upper] - known[upper - 1]))
        return _between(self._nodes[upper - 1], self._nodes[upper], share)


def _read_cuts(path: Path) -> Any:
    with naming(path):
        check_input(path)
        try:
            return OptimizationResult.read(path)
        except (OSError, LookupError, ValueError, TypeError) as error:
            raise InputError("It holds no cuts of ctapipe-optimize-event-selection.") from error


def _binned(result: Any) -> dict[str, QTable]:
    cuts = dict(gammaness=result.gh_cuts, multiplicity=result.multiplicity_cuts)
    return {name: table for name, table in cuts.items() if table is not None}


def _read_irfs(path: Path) -> dict[str, fits.BinTableHDU]:
    with naming(path):
        check_input(path)
        try:
            with fits.open(path) as file:
                names = [*list(RESPONSES)[:2], *(name for name in RESPONSES if name in file)]
                return {name: file[name].copy() for name in names}
        except (OSError, KeyError) as error:
            raise InputError("It holds no IRFs of ctapipe-compute-irf.") from error


def _axes(response: Response) -> list[Any]:
    edges = [
        (name, [table[end].value.tolist() for end in ("low", "high")])
        for name, table in response.cuts.items()
    ]
    for name, hdu in response.hdus.items():
        edges.append(
            (name, [hdu.data[n].tolist() for n in hdu.columns.names if n != RESPONSES[name][0]])
        )
    return edges


def _between(lower: Response, upper: Response, share: float) -> Response:
    cuts = {name: table.copy() for name, table in lower.cuts.items()}
    for name, table in cuts.items():
        table["cut"] = (1 - share) * table["cut"] + share * upper.cuts[name]["cut"]
    if "multiplicity" in cuts:  # a whole number, which the nearer IRF fits best
        cuts["multiplicity"] = (upper if share > 0.5 else lower).cuts["multiplicity"]
    hdus = {name: hdu.copy() for name, hdu in lower.hdus.items()}
    for name, hdu in hdus.items():
        column = RESPONSES[name][0]
        # FITS has the axes in the opposite order to pyirf.
        both = np.array([each.hdus[name].data[column][0].T for each in (lower, upper)], float)
        hdu.data[column][0] = _interpolate(name, np.nan_to_num(both), QTable.read(hdu)[0], share).T
    return Response(cuts, hdus)


def _interpolate(name: str, both: np.ndarray, axes: Any, share: float) -> np.ndarray:
    grid, target = np.array([[0.0], [1.0]]), np.array([share])

    def edges(axis: str) -> Any:
        return np.append(axes[f"{axis}_LO"], axes[f"{axis}_HI"][-1])

    if name == "EFFECTIVE AREA":
        found = interpolation.EffectiveAreaEstimator(grid, both * u.m**2)(target).value
        return found.reshape(both.shape[1:])
    mixed = (1 - share) * both[0] + share * both[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        if name == "ENERGY DISPERSION":
            # pyirf's default, by quantiles, shifts the energy where few events leave bins empty.
            morph = interpolation.MomentMorphInterpolator
            bins, axis = np.asarray(edges("MIGRA"), float), -2
            found = interpolation.EnergyDispersionEstimator(grid, bins, both, morph)(target)
        elif name == "PSF":
            found = interpolation.PSFTableEstimator(grid, edges("RAD"), both / u.sr)(target)
            found, axis = found.value, -1
        else:
            return mixed
    found = np.nan_to_num(found).reshape(mixed.shape)
    # Where one pointing has no events, the other's distribution stands.
    n_filled = both.any(axis=axis, keepdims=True).sum(axis=0)
    is_morphed = (n_filled == 2) & found.any(axis=axis, keepdims=True)
    return np.where(is_morphed, found, np.where(n_filled == 2, mixed, both.sum(axis=0)))
