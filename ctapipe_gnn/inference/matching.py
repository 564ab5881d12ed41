"""Finding a model's telescopes in a file, by geometry, optics and place; never by name or id."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.linalg import orthogonal_procrustes

from ..data.layout import Layout, Telescope, TelescopeType
from ..errors import InputError, MismatchWarning
from ..model import Model

_SAME_PLACE_M = 1.0
_SAME_PIXELS = 0.1  # of the pitch
_FOCAL_LENGTH_TOLERANCE = 0.02
_MIRROR_AREA_TOLERANCE = 0.05


def match_layout(model: Model, found: Layout, chosen: bool) -> Layout:
    """The telescopes of ``found`` that the model scores, with the model's cuts.

    Those that its training left out stay out, unless the user has ``chosen`` them.
    """
    differs, adopted = cache(_difference), cache(_in_frame_of)

    def nearest(telescope: Telescope, layout: Layout) -> Telescope | None:
        alike = [tel for tel in layout.telescopes if not differs(telescope.kind, tel.kind)]
        return min(
            alike,
            key=lambda tel: (_distance(tel, telescope), tel.tel_id != telescope.tel_id),
            default=None,
        )

    matched: list[tuple[Telescope, Telescope]] = []
    for telescope in found.telescopes:
        known, ignored = nearest(telescope, model.layout), nearest(telescope, model.ignored)
        in_place = known is not None and _distance(known, telescope) <= _SAME_PLACE_M
        if ignored and not chosen and not in_place:
            was_left_out = _distance(ignored, telescope) <= _SAME_PLACE_M and not model.mono
            if known is None or was_left_out:
                continue
        if known is None:
            raise InputError(_unknown_kind(telescope, model.layout))
        if model.has_fixed_telescopes and not in_place:
            raise InputError(
                f"The {model.architecture} model does not know telescope {telescope.tel_id}: it "
                "has none of that kind in that place. Leave it out with --allowed-tels, or use "
                "the default network, which takes any array."
            )
        kind = telescope.kind
        if not any(np.array_equal(kind.pixels, other.pixels) for other in model.layout.kinds):
            kind = adopted(kind, known.kind)
        matched.append((known, replace(telescope, kind=kind, cuts=known.cuts, noise=known.noise)))

    if model.has_fixed_telescopes:
        return _in_slots(model, matched)
    if not matched:
        names = ", ".join(kind.name for kind in model.layout.kinds)
        raise InputError(
            f"The array has none of the telescopes that the model was trained for ({names}). "
            "Use a model trained on these telescopes."
        )
    return Layout(tuple(telescope for _, telescope in matched))


def _in_slots(model: Model, matched: list[tuple[Telescope, Telescope]]) -> Layout:
    by_slot = dict(matched)
    for slot in model.layout.telescopes:
        if slot not in by_slot:
            raise InputError(
                f"The {model.architecture} model needs its telescope {slot.tel_id} "
                f"({slot.kind.name}), which this array lacks. Train on the telescopes at hand, or "
                "use the default network, which takes any part of an array."
            )
    return Layout(tuple(by_slot[slot] for slot in model.layout.telescopes))


def _distance(one: Telescope, other: Telescope) -> float:
    return float(np.linalg.norm(np.subtract(one.position, other.position)))


def _difference(kind: TelescopeType, known: TelescopeType) -> str:
    """How two kinds differ, in words; empty if they do not."""
    if len(kind.pixels) != len(known.pixels):
        return f"{len(kind.pixels)} pixels, not {len(known.pixels)}"
    if (shift := np.abs(kind.radii - known.radii).max()) > _SAME_PIXELS * known.pitch:
        return f"pixel positions that differ by up to {1000 * shift:.1f} mm"
    length, known_length = kind.nominal_focal_length, known.nominal_focal_length
    if abs(length / known_length - 1) > _FOCAL_LENGTH_TOLERANCE:
        return f"a focal length of {length:.2f} m, not {known_length:.2f} m"
    if abs(kind.mirror_area / known.mirror_area - 1) > _MIRROR_AREA_TOLERANCE:
        return f"a mirror area of {kind.mirror_area:.1f} m2, not {known.mirror_area:.1f} m2"
    return ""


def _unknown_kind(telescope: Telescope, layout: Layout) -> str:
    kind = telescope.kind
    closest = min(
        layout.kinds, key=lambda k: (k.name != kind.name, abs(len(k.pixels) - len(kind.pixels)))
    )
    return (
        f"The model does not know telescope {telescope.tel_id} with the camera {kind.name}: "
        f"against the model's {closest.name}, it has {_difference(kind, closest)}. Train on this "
        "kind of telescope, or leave it out with --allowed-tels."
    )


def _in_frame_of(kind: TelescopeType, known: TelescopeType) -> TelescopeType:
    """The model's own camera, if the file's is that one turned or mirrored pixel for pixel.

    Files do not say in which frame a geometry is, nor by how much it was turned.
    """
    turn, _ = orthogonal_procrustes(kind.pixels, known.pixels)
    if np.abs(kind.pixels @ turn - known.pixels).max() > _SAME_PIXELS * known.pitch:
        return kind
    if np.linalg.det(turn) > 0 and abs(angle := np.rad2deg(np.arctan2(turn[1, 0], turn[0, 0]))) > 1:
        warnings.warn(
            f"The camera {kind.name} is described as the model's turned by {angle:.0f} deg, and is "
            "taken to be mounted as the model's. If it is really turned, train on this geometry.",
            MismatchWarning,
            stacklevel=2,
        )
    return replace(kind, pixels=known.pixels, neighbours=known.neighbours)
