"""A folder of DL3 files with its two indices."""

import gzip
import os
from collections.abc import Sequence
from pathlib import Path

from astropy.io import fits
from astropy.table import QTable

from ..core.files import Files, PathLike, atomic_output, check_output, find_files
from ..errors import InputError
from ..io.faults import naming
from .event_list import event_hdus, gadf_hdu, mean_zenith
from .live_time import good_times
from .responses import RESPONSES, Responses
from .runs import Prefixes, files_by_run, read_run

_TYPES = {"EVENTS": "events", "GTI": "gti"} | {name: kind for name, (_, kind) in RESPONSES.items()}
#: The header's values that the index of observations repeats, with their units.
_OF_OBSERVATION = (
    dict.fromkeys(("OBS_ID", "OBJECT", "DEADC", "OBS_MODE"))
    | dict.fromkeys(("RA_PNT", "DEC_PNT", "ALT_PNT", "AZ_PNT"), "deg")
    | dict.fromkeys(("TSTART", "TSTOP", "ONTIME", "LIVETIME"), "s")
)


def write_dl3(
    inputs: Files,
    output_dir: PathLike,
    cuts: PathLike | Sequence[PathLike],
    irfs: PathLike | Sequence[PathLike],
    zeniths_deg: Sequence[float] = (),
    *,
    energy_prefix: str | None = None,
    geometry_prefix: str | None = None,
    dead_time_s: float | None = None,
    target: str = "",
    overwrite: bool = False,
) -> list[Path]:
    """Write a DL3 file for each run, and index all that the folder then holds.

    Parameters
    ----------
    inputs : paths, folders or patterns
        DL2 files of observed runs. The parts of one run are joined.
    output_dir : path
    cuts, irfs : path or sequence of paths
        From ``ctapipe-optimize-event-selection`` and ``ctapipe-compute-irf``.
    zeniths_deg : sequence of float
        Of each pair of those. Each run gets cuts and IRFs for its mean zenith angle.
    energy_prefix, geometry_prefix : str, optional
        Needed where the file has several, and the cuts' quality criteria name none of them.
    dead_time_s : float, optional
        After each trigger; by default from the shortest gaps between showers.
    target : str
        The source's name.
    overwrite : bool

    Returns
    -------
    list of pathlib.Path
        The files written.
    """
    pairs = _paths(cuts), _paths(irfs)
    responses, folder = Responses(pairs[0], pairs[1], list(zeniths_deg)), Path(output_dir)
    prefixes = Prefixes(responses.classifier, energy_prefix, geometry_prefix)
    if not (runs := files_by_run(find_files(inputs))):
        raise InputError("The inputs hold no events. Give DL2 files of observed runs.")
    outputs = {obs_id: folder / f"dl3_{obs_id:06d}.fits" for obs_id in runs}
    for obs_id, output in outputs.items():
        check_output(output, [*runs[obs_id], *pairs[0], *pairs[1]], overwrite)
    try:
        for obs_id, files in runs.items():
            run = read_run(obs_id, files, prefixes, responses.quality)
            with naming(files[0]):
                intervals, live_share = good_times(run, dead_time_s)
                run = run.during(intervals)
                response = responses.at(mean_zenith(run))
                hdus = event_hdus(run, response.cuts, intervals, live_share, target)
            with atomic_output(outputs[obs_id]) as partial:
                fits.HDUList([fits.PrimaryHDU(), *hdus, *response.hdus.values()]).writeto(
                    partial, overwrite=True
                )
    finally:
        write_indices(folder)
    return list(outputs.values())


def _paths(given: PathLike | Sequence[PathLike]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | os.PathLike) else [Path(each) for each in given]


def write_indices(folder: Path) -> None:
    """``hdu-index.fits.gz`` and ``obs-index.fits.gz``, which Gammapy looks for."""
    parts, observations = [], []
    for path in sorted(folder.glob("dl3_*.fits")):
        with fits.open(path) as file:
            header = file["EVENTS"].header
            observations.append(
                {key: header[key] for key in _OF_OBSERVATION} | dict(ZEN_PNT=90 - header["ALT_PNT"])
            )
            for hdu in (hdu for hdu in file if hdu.name in _TYPES):
                kind = hdu.header.get("HDUCLAS4", hdu.name).lower()
                where = dict(FILE_DIR=".", FILE_NAME=path.name, HDU_NAME=hdu.name)
                parts.append(
                    dict(
                        OBS_ID=header["OBS_ID"], HDU_TYPE=_TYPES[hdu.name], HDU_CLASS=kind, **where
                    )
                )
    if not observations:
        return
    units = {key: unit for key, unit in _OF_OBSERVATION.items() if unit} | dict(ZEN_PNT="deg")
    for name, table in dict(HDU=QTable(parts), OBS=QTable(observations, units=units)).items():
        hdus = fits.HDUList([fits.PrimaryHDU(), gadf_hdu(table, f"{name}_INDEX", "INDEX", name)])
        with (
            atomic_output(folder / f"{name.lower()}-index.fits.gz") as partial,
            gzip.open(partial, "wb") as file,
        ):
            hdus.writeto(file)
