"""The H.E.S.S.-like array of the shower library: pixel lattices, optics, positions."""

from typing import NamedTuple

import numpy as np

PITCH = 0.042  # m, between neighbouring pixels in both cameras
ROW = PITCH * np.sqrt(3) / 2
ALTITUDE_DEG, AZIMUTH_DEG = 70.0, 0.0
SITE_HEIGHT_M = 1800.0


class Camera(NamedTuple):
    """A camera and its optics."""

    drawers: tuple[int, ...]  # of 4 x 4 pixels, in each row of drawers, top to bottom
    focal_length: float  # m
    mirror_area: float  # m2
    nsb_pe: float  # mean photo-electrons per pixel from a dark sky


class Telescope(NamedTuple):
    """A camera's name and its place on the ground."""

    camera: str
    x: float  # m, north
    y: float  # m, west


CAMERAS = {
    "HESS-I": Camera((4, 6, 8, 8, 8, 8, 8, 6, 4), 15.0, 108.0, 0.8),
    "HESS-II": Camera((6, 8, 10, 10, 12, 12, 12, 12, 12, 10, 10, 8, 6), 36.0, 614.0, 1.2),
}
TELESCOPES = {
    1: Telescope("HESS-I", 0.0, -84.85),
    2: Telescope("HESS-I", 84.85, 0.0),
    3: Telescope("HESS-I", 0.0, 84.85),
    4: Telescope("HESS-I", -84.85, 0.0),
    5: Telescope("HESS-II", 0.0, 0.0),
}


def pixel_positions(camera: str) -> np.ndarray:
    """Pixel centres in m, shape (n_pixels, 2), row by row."""
    widths = np.repeat(CAMERAS[camera].drawers, 4) * 4
    rows = []
    for row, width in enumerate(widths):
        x = (np.arange(width) - (width - 1) / 2 + (0.25 if row % 2 == 0 else -0.25)) * PITCH
        rows.append(np.column_stack([x, np.full(width, ((len(widths) - 1) / 2 - row) * ROW)]))
    return np.concatenate(rows)
