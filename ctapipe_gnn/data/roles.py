"""Checking what a file holds against the role that it was given."""

import numpy as np

from ..errors import InputError
from .events import NO_PRIMARY

GAMMA, PROTON = 0, 101
# sim_telarray labels flashers and lasers as gammas of next to no energy.
_LEAST_SHOWER_TEV = 1e-6


def select_role(
    primary_id: np.ndarray, energy_tev: np.ndarray, signal: bool, name: str
) -> np.ndarray:
    """The mask of air showers; refuses a file with showers of the other class.

    Everything but gammas is background. Events without truth (`NO_PRIMARY`) take the role given.
    """
    shower = ~(np.asarray(energy_tev) < _LEAST_SHOWER_TEV)
    primaries = np.asarray(primary_id)[shower]
    primaries = primaries[primaries != NO_PRIMARY]
    wrong = primaries[(primaries == GAMMA) != signal]
    if len(wrong):
        role, found = ("signal", f"non-gammas (primary id {wrong[0]})")
        if not signal:
            role, found = "background", "gammas"
        remedy = (
            "Are --signal and --background swapped?"
            if len(wrong) == len(primaries)
            else "The classes are mixed in it; give gammas and background in separate files."
        )
        raise InputError(f"'{name}' is given as {role}, but holds {len(wrong)} {found}. {remedy}")
    return shower
