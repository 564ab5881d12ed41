"""Directions as offsets from the pointing.

Vectors are in ctapipe's ground frame: x north, y west, z up. A pointing has three axes: towards
higher altitude (the camera's x), towards higher azimuth (its y), and along the line of sight.
"""

import numpy as np


def pointing_axes(alt: np.ndarray, az: np.ndarray) -> np.ndarray:
    """The three axes as rows, shape (n, 3, 3), for angles in rad."""
    sin_alt, cos_alt, sin_az, cos_az = np.sin(alt), np.cos(alt), np.sin(az), np.cos(az)
    axes = np.array(
        [
            [-sin_alt * cos_az, sin_alt * sin_az, cos_alt],
            [-sin_az, -cos_az, np.zeros_like(az)],
            [cos_alt * cos_az, -cos_alt * sin_az, sin_alt],
        ]
    )
    return np.ascontiguousarray(axes.transpose(2, 0, 1))


def mean_axes(axes: np.ndarray, ptr: np.ndarray) -> np.ndarray:
    """The axes of the mean pointing of each group; none may be empty."""
    total = np.add.reduceat(axes, ptr[:-1])
    sight = total[:, 2] / np.linalg.norm(total[:, 2], axis=1, keepdims=True)
    # Taken from the telescopes' own axes, since the zenith has no azimuth to derive them from.
    up = total[:, 0] - sight * (total[:, 0] * sight).sum(axis=1, keepdims=True)
    up /= np.maximum(np.linalg.norm(up, axis=1, keepdims=True), 1e-12)
    return np.stack([up, np.cross(sight, up), sight], axis=1)


def to_offsets(axes: np.ndarray, alt: np.ndarray, az: np.ndarray) -> np.ndarray:
    """Directions (rad) as points of the tangent plane, shape (n, 2), in degrees."""
    local = np.einsum("nij,nj->ni", axes, pointing_axes(alt, az)[:, 2])
    return np.rad2deg(local[:, :2] / local[:, 2:])


def to_vectors(axes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Points of the tangent plane as unit vectors."""
    vectors = np.einsum("ni,nij->nj", np.deg2rad(offsets), axes[:, :2]) + axes[:, 2]
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def to_alt_az(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Altitude and azimuth in rad."""
    x, y, z = vectors.T
    return np.arctan2(z, np.hypot(x, y)), np.arctan2(-y, x) % (2 * np.pi)
