"""A run's GADF event list and good time intervals."""

import operator

import astropy.units as u
import numpy as np
from astropy.coordinates import AltAz, SkyCoord
from astropy.coordinates.erfa_astrom import ErfaAstromInterpolator, erfa_astrom
from astropy.io import fits
from astropy.table import QTable
from pyirf.cuts import evaluate_binned_cut

from .. import __version__
from ..errors import InputError
from ..io.tracks import MJD_OF_1970, offline, to_time
from .runs import Run

#: GADF has one pointing for a run; beyond this, the IRFs' offsets would be wrong.
_MAX_DRIFT_DEG, _POINTING_SAMPLES = 0.1, 200
_GADF = dict(
    HDUCLASS="GADF",
    HDUDOC="https://gamma-astro-data-formats.readthedocs.io",
    HDUVERS="0.3",
    CREATOR=f"ctapipe_gnn {__version__}",
)
_TIME_SYSTEM = dict(
    MJDREFI=MJD_OF_1970, MJDREFF=0.0, TIMEUNIT="s", TIMESYS="TAI", TIMEREF="TOPOCENTER"
)


def gadf_hdu(table: QTable, name: str, *classes: str) -> fits.BinTableHDU:
    hdu = fits.table_to_hdu(table, name=name)
    hdu.header.update(_GADF | _TIME_SYSTEM)
    hdu.header.update({f"HDUCLAS{n}": each for n, each in enumerate(classes or [name], 1)})
    return hdu


def mean_zenith(run: Run) -> float:
    return float(90 - np.rad2deg(np.nanmean(run.showers["pointing"][:, 0])))


def event_hdus(
    run: Run, cuts: dict[str, QTable], intervals: np.ndarray, live_share: float, target: str
) -> list[fits.BinTableHDU]:
    """Of the events that pass pyirf's binned ``cuts``, which are named as their columns."""
    events, passed = run.events, np.ones(len(run.events), bool)
    for name, table in cuts.items():
        passed &= evaluate_binned_cut(events[name], events["energy"] * u.TeV, table, operator.ge)
    events = events[passed]
    ra, dec = (
        _in_sky(run, events["time"], events["alt"], events["az"])
        if len(events)
        else np.zeros((2, 0))
    )
    columns = dict(
        EVENT_ID=events["event_id"].astype(np.int64),
        TIME=events["time"] * u.s,
        RA=ra * u.deg,
        DEC=dec * u.deg,
        ENERGY=events["energy"] * u.TeV,
        ALT=events["alt"] * u.deg,
        AZ=events["az"] * u.deg,
        MULTIP=events["multiplicity"],
        GAMMANESS=events["gammaness"],
    )
    hdu, on_time = gadf_hdu(QTable(columns), "EVENTS"), float(np.diff(intervals).sum())
    longitude, latitude, height = run.location.geodetic
    hdu.header.update(
        OBS_ID=run.obs_id,
        TSTART=intervals[0, 0],
        TSTOP=intervals[-1, 1],
        ONTIME=on_time,
        LIVETIME=on_time * live_share,
        DEADC=live_share,
        OBS_MODE="POINTING",
        **_pointing(run),
        RADECSYS="ICRS",
        EQUINOX=2000.0,
        GEOLON=longitude.deg,
        GEOLAT=latitude.deg,
        ALTITUDE=height.to_value(u.m),
    )
    for key, text in dict(
        OBJECT=target, TELESCOP=run.array_name, INSTRUME=run.array_name, ORIGIN=""
    ).items():
        hdu.header[key] = text.encode("unicode_escape").decode()  # FITS takes printable ASCII
    return [
        hdu,
        gadf_hdu(QTable(dict(START=intervals[:, 0] * u.s, STOP=intervals[:, 1] * u.s)), "GTI"),
    ]


def _pointing(run: Run) -> dict[str, float]:
    known = run.showers[np.isfinite(run.showers["pointing"][:, 0])]
    sample = known[np.linspace(0, len(known) - 1, _POINTING_SAMPLES).astype(int)]
    alt, az = np.rad2deg(sample["pointing"]).T
    track = SkyCoord(*_in_sky(run, sample["time"], alt, az), unit="deg")
    x, y, z = np.median(track.cartesian.xyz.value, axis=1)
    centre = SkyCoord(np.arctan2(y, x), np.arctan2(z, np.hypot(x, y)), unit="rad")
    if (drift := np.quantile(centre.separation(track).deg, 0.98)) > _MAX_DRIFT_DEG:
        raise InputError(
            f"Its pointing moves by {drift:.2f} deg in the sky. Give runs that track one position."
        )
    return dict(
        RA_PNT=centre.ra.deg,
        DEC_PNT=centre.dec.deg,
        ALT_PNT=90 - mean_zenith(run),
        AZ_PNT=az[len(az) // 2] % 360,
    )


def _in_sky(run: Run, seconds: np.ndarray, alt: np.ndarray, az: np.ndarray) -> np.ndarray:
    """Right ascension and declination; all angles in degrees."""
    frame = AltAz(obstime=to_time(seconds), location=run.location)
    with offline(), erfa_astrom.set(ErfaAstromInterpolator(300 * u.s)):
        sky = SkyCoord(az * u.deg, alt * u.deg, frame=frame).icrs
    return np.array([sky.ra.deg, sky.dec.deg])
