"""Finding a model's telescopes in a file, by geometry, optics and place; never by name or id."""

from collections.abc import Collection
from dataclasses import replace
from functools import cache

import numpy as np
from ctapipe.instrument import SubarrayDescription
from scipy.spatial import cKDTree

from ..data.layout import SAME_FOCAL_LENGTH, SAME_PIXELS, Layout, Telescope, TelescopeType
from ..errors import InputError
from ..io.instrument import layouts_of
from ..model import Model

#: Built arrays stand some metres from their simulations, mostly by a shift that changes nothing.
_SAME_PLACE_M, _MAX_COMMON_SHIFT_M = 5.0, 30.0


def layout_for(
    model: Model, subarray: SubarrayDescription, allowed_tels: Collection[int] | None = None
) -> Layout:
    """The telescopes of an array that a model scores, with the model's cuts.

    Parameters
    ----------
    model : Model
    subarray : ctapipe.instrument.SubarrayDescription
    allowed_tels : collection of int, optional
        Without it, those that the model's training left out stay out.
    """
    found = layouts_of(subarray, allowed_tels)[0]
    differs, described = cache(TelescopeType.difference), cache(_as_the_model_has_it)
    shift = np.zeros(3)

    def distance(telescope: Telescope, known: Telescope) -> float:
        return float(np.linalg.norm(np.subtract(telescope.position, known.position) - shift))

    def nearest(telescope: Telescope, *layouts: Layout) -> Telescope | None:
        known = (tel for layout in layouts for tel in layout.telescopes)
        return min(
            (tel for tel in known if not differs(telescope.type, tel.type)),
            key=lambda tel: (distance(telescope, tel), tel.tel_id != telescope.tel_id),
            default=None,
        )

    pairs = [(tel, nearest(tel, model.layout, model.ignored)) for tel in found.telescopes]
    offsets = [np.subtract(tel.position, known.position) for tel, known in pairs if known]
    if offsets := [each for each in offsets if np.linalg.norm(each) <= _MAX_COMMON_SHIFT_M]:
        shift = np.median(offsets, axis=0)

    matched: list[tuple[Telescope, Telescope]] = []
    index_of = {telescope: n for n, telescope in enumerate(model.layout.telescopes)}
    for telescope in found.telescopes:
        known, ignored = nearest(telescope, model.layout), nearest(telescope, model.ignored)
        in_place = known is not None and distance(telescope, known) <= _SAME_PLACE_M
        if ignored and not allowed_tels and not in_place:
            was_left_out = distance(telescope, ignored) <= _SAME_PLACE_M and not model.mono
            if known is None or was_left_out:
                continue
        if known is None:
            raise InputError(_unknown_type(telescope, model.layout))
        if model.has_fixed_telescopes and not in_place:
            raise InputError(
                f"The {model.architecture} model does not know telescope {telescope.tel_id}: it "
                "has none of that kind in that place. Leave it out with --allowed-tels, or use "
                "the default network, which takes any array."
            )
        alike = tuple(each for each in model.layout.types if not differs(telescope.type, each))
        own = described(telescope.type, alike)
        learnt = dict(cuts=known.cuts, noise=known.noise, trained_as=index_of[known])
        matched.append((known, replace(telescope, type=own, **learnt)))  # type: ignore[arg-type]

    if model.has_fixed_telescopes:
        return _in_slots(model, matched)
    if not matched:
        names = ", ".join(each.name for each in model.layout.types)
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
                f"({slot.type.name}), which this array lacks. Train on the telescopes at hand, or "
                "use the default network, which takes any part of an array."
            )
    return Layout(tuple(by_slot[slot] for slot in model.layout.telescopes))


def _unknown_type(telescope: Telescope, layout: Layout) -> str:
    own = telescope.type
    closest = min(
        layout.types, key=lambda t: (t.name != own.name, abs(len(t.pixels) - len(own.pixels)))
    )
    return (
        f"The model does not know telescope {telescope.tel_id} with the camera {own.name}: "
        f"against the model's {closest.name}, it has {own.difference(closest)}. Train on this "
        "kind of telescope, or leave it out with --allowed-tels."
    )


def _as_the_model_has_it(own: TelescopeType, alike: tuple[TelescopeType, ...]) -> TelescopeType:
    return _with_focal_length(_in_camera_frame(own, alike), alike)


def _in_camera_frame(own: TelescopeType, alike: tuple[TelescopeType, ...]) -> TelescopeType:
    """The file is believed if its pixels are the model's, in whatever order.

    ctapipe's files do not store a geometry's frame. The engineering frame mirrors the camera, which
    no real one can be, so that alone is undone.
    """
    if any(np.array_equal(own.pixels, known.pixels) for known in alike):
        return own
    tolerance = SAME_PIXELS * own.pitch
    if any(cKDTree(known.pixels).query(own.pixels)[0].max() <= tolerance for known in alike):
        return own
    for known in alike:
        if np.abs(-own.pixels[:, ::-1] - known.pixels).max() <= tolerance:
            return replace(own, pixels=known.pixels, neighbours=known.neighbours)
    raise InputError(
        f"The geometry of the camera {own.name} is the model's turned or mirrored, and the file "
        "does not say whether the camera is mounted so or only described in another frame. Write "
        "it in ctapipe's CameraFrame or with its cam_rotation, or train on this geometry."
    )


def _with_focal_length(own: TelescopeType, alike: tuple[TelescopeType, ...]) -> TelescopeType:
    known = min(alike, key=lambda each: abs(each.focal_length - own.focal_length))
    if abs(own.focal_length / known.focal_length - 1) <= SAME_FOCAL_LENGTH:
        return own
    # The same optics, described with less: the network has learnt the angles of its own files.
    if not (own.knows_effective_focal_length and known.knows_effective_focal_length):
        return replace(own, focal_length=known.focal_length)
    raise InputError(
        f"The camera {own.name} has an effective focal length of {own.focal_length:.2f} m, and the "
        f"model's has {known.focal_length:.2f} m, so all angles would be wrong. Correct the file's "
        "optics, or train on simulations with them."
    )
