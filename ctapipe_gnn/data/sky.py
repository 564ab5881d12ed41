"""Directions as offsets from the pointing.

Vectors are in ctapipe's ground frame: x north, y west, z up. A pointing has three axes: towards
higher altitude (the camera's x), towards higher azimuth (its y), and along the line of sight.
"""

import numpy as np

from ..core.compiled import kernel

#: Zenith angles whose `log_airmass` differs by less give energies within about 2 %.
SAME_AIRMASS = 0.03


def log_airmass(alt: np.ndarray) -> np.ndarray:
    """For altitudes in rad. Showers change with this, rather than with the angle."""
    return -np.log(np.sin(alt))


def pointing_axes(alt: np.ndarray, az: np.ndarray) -> np.ndarray:
    """The three axes as rows, shape (n, 3, 3), for angles in rad."""
    return _pointing_axes(np.array([alt, az], float))


@kernel
def _pointing_axes(angles: np.ndarray) -> np.ndarray:
    axes = np.empty((angles.shape[1], 3, 3))
    for n in range(len(axes)):
        alt, az = angles[0, n], angles[1, n]
        sin_alt, cos_alt, sin_az, cos_az = np.sin(alt), np.cos(alt), np.sin(az), np.cos(az)
        up, across, sight = axes[n, 0], axes[n, 1], axes[n, 2]
        up[0], up[1], up[2] = -sin_alt * cos_az, sin_alt * sin_az, cos_alt
        across[0], across[1], across[2] = -sin_az, -cos_az, 0.0
        sight[0], sight[1], sight[2] = cos_alt * cos_az, -cos_alt * sin_az, sin_alt
    return axes


@kernel
def mean_axes(axes: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """The axes of the mean pointing of each group; none may be empty."""
    mean = np.zeros((len(ptr) - 1, 3, 3))
    for group in range(len(mean)):
        up, across, sight = mean[group, 0], mean[group, 1], mean[group, 2]
        for member in range(ptr[group], ptr[group + 1]):
            for i in range(3):
                # Up comes from the telescopes' own axes, since the zenith has no azimuth.
                up[i] += axes[member, 0, i]
                sight[i] += axes[member, 2, i]
        _normalise(sight)
        along = up[0] * sight[0] + up[1] * sight[1] + up[2] * sight[2]
        for i in range(3):
            up[i] -= along * sight[i]
        _normalise(up)
        for i in range(3):
            across[i] = sight[i - 2] * up[i - 1] - sight[i - 1] * up[i - 2]
    return mean


@kernel
def _normalise(vector: np.ndarray) -> None:
    length = max(np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2), 1e-12)
    for i in range(3):
        vector[i] /= length


def to_offsets(axes: np.ndarray, alt: np.ndarray, az: np.ndarray) -> np.ndarray:
    """Directions (rad) as points of the tangent plane, shape (n, 2), in degrees."""
    local = np.einsum("nij,nj->ni", axes, pointing_axes(alt, az)[:, 2])
    return np.rad2deg(local[:, :2] / local[:, 2:])


def to_camera(axes: np.ndarray, alt: np.ndarray, az: np.ndarray, focal_length: float) -> np.ndarray:
    """Directions (rad) in ctapipe's camera frame, which scales angles and not their tangents."""
    up, across, sight = np.einsum("nij,nj->in", axes, pointing_axes(alt, az)[:, 2])
    return focal_length * np.column_stack([np.arcsin(up), np.arctan2(across, sight)])


def to_vectors(axes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Points of the tangent plane as unit vectors."""
    vectors = np.einsum("ni,nij->nj", np.deg2rad(offsets), axes[:, :2]) + axes[:, 2]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def to_alt_az(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Altitude and azimuth in rad."""
    x, y, z = vectors.T
    return np.arctan2(z, np.hypot(x, y)), np.arctan2(-y, x) % (2 * np.pi)
