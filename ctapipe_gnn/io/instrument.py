"""From ctapipe's instrument description to a `Layout`."""

from collections.abc import Callable, Collection
from copy import deepcopy

import astropy.units as u
import numpy as np
from ctapipe.coordinates import CameraFrame, EngineeringCameraFrame, TelescopeFrame
from ctapipe.instrument import CameraGeometry, SubarrayDescription, TelescopeDescription

from ..data.layout import (
    MAX_PIXELS,
    MAX_TELESCOPES,
    Cuts,
    Layout,
    Telescope,
    TelescopeType,
    neighbour_table,
)
from ..errors import InputError


def layouts_of(
    subarray: SubarrayDescription,
    allowed_tels: Collection[int] | None = None,
    cuts: Callable[[int, TelescopeType], Cuts] = lambda *_: Cuts(),
) -> tuple[Layout, Layout]:
    """The allowed telescopes and the others, each by rising id."""
    tel_ids = sorted(map(int, subarray.tel_ids))
    if len(tel_ids) > MAX_TELESCOPES:
        raise InputError(
            f"The array has {len(tel_ids)} telescopes; the limit is {MAX_TELESCOPES}. "
            "Write a subarray with ctapipe-process --allowed-tels."
        )
    if missing := sorted(set(allowed_tels or ()) - set(tel_ids)):
        raise InputError(
            f"The array has no telescope {missing[0]}. Choose the allowed ones from {tel_ids}."
        )
    types: dict[tuple[int, int], TelescopeType] = {}
    used, others = [], []
    for tel_id in tel_ids:
        description = subarray.tel[tel_id]
        is_allowed = not allowed_tels or tel_id in allowed_tels
        if description.camera.geometry.n_pixels > MAX_PIXELS:
            if not is_allowed:
                continue
            raise InputError(
                f"Telescope {tel_id} has {description.camera.geometry.n_pixels} pixels; the limit "
                f"is {MAX_PIXELS}. Leave it out with --allowed-tels."
            )
        # Names identify nothing, so kinds are told apart by their numbers.
        key = id(description.camera.geometry), id(description.optics)
        if key not in types:
            types[key] = _type_of(description, types.values())
        position = tuple(subarray.positions[tel_id].to_value(u.m).astype(float).tolist())
        if is_allowed:
            used.append(Telescope(tel_id, types[key], position, cuts(tel_id, types[key])))
        else:
            others.append(Telescope(tel_id, types[key], position))
    return Layout(tuple(used)), Layout(tuple(others))


def allowed_in(subarray: SubarrayDescription, allowed_tels: Collection[int]) -> Collection[int]:
    """For training, where files of different arrays may each hold a part of the allowed ones."""
    return set(allowed_tels) & set(subarray.tel) or allowed_tels


def _type_of(description: TelescopeDescription, known: Collection[TelescopeType]) -> TelescopeType:
    optics = description.optics
    nominal, effective = optics.equivalent_focal_length, optics.effective_focal_length
    is_known = bool(np.isfinite(effective) and effective > 0)
    focal_length = effective if is_known else nominal
    geometry = _in_camera_frame(description.camera.geometry, focal_length)
    pixels = np.column_stack([geometry.pix_x.to_value(u.m), geometry.pix_y.to_value(u.m)])
    same = (tel_type.neighbours for tel_type in known if np.array_equal(tel_type.pixels, pixels))
    neighbours = next(same, None)
    if neighbours is None:
        pixel, neighbour = geometry.neighbor_matrix_sparse.nonzero()
        neighbours = neighbour_table(pixel, neighbour, len(pixels))
    tel_type = TelescopeType(
        name=str(description.camera.name),
        pixels=pixels.astype(np.float64),
        neighbours=neighbours,
        focal_length=float(focal_length.to_value(u.m)),
        nominal_focal_length=float(nominal.to_value(u.m)),
        mirror_area=float(optics.mirror_area.to_value(u.m**2)),
        knows_effective_focal_length=is_known,
    )
    if not (tel_type.focal_length > 0 and tel_type.mirror_area > 0 and np.isfinite(pixels).all()):
        raise InputError(
            f"The telescope with the camera {tel_type.name} lacks its focal length, mirror area or "
            "pixel positions. Write the file with a complete instrument description."
        )
    return next((other for other in known if other.equals(tel_type)), tel_type)


def _in_camera_frame(geometry: CameraGeometry, focal_length: u.Quantity) -> CameraGeometry:
    if geometry.cam_rotation != 0:
        geometry = deepcopy(geometry)
        geometry.rotate(geometry.cam_rotation)
        geometry = _rebuilt(geometry, geometry.frame)
    if geometry.pix_x.unit.is_equivalent(u.deg):
        geometry = _rebuilt(geometry, TelescopeFrame())
        return geometry.transform_to(CameraFrame(focal_length=focal_length))
    if isinstance(geometry.frame, EngineeringCameraFrame):
        return geometry.transform_to(CameraFrame(focal_length=focal_length))
    return geometry


def _rebuilt(geometry: CameraGeometry, frame: object) -> CameraGeometry:
    """A copy that has cached nothing."""
    names = ("name", "pix_id", "pix_x", "pix_y", "pix_area", "pix_type", "pix_rotation")
    return CameraGeometry(**{name: getattr(geometry, name) for name in names}, frame=frame)
