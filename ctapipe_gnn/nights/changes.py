"""How a night differs from the simulations, in the arrays that kernels read."""

from typing import NamedTuple

import numpy as np

#: The differences that hold for a whole camera.
CAMERA = np.dtype(
    [
        # in p.e.: the simulations' pixel noise, and what the night adds to its variance and mean
        ("noise", "f4"),
        ("sky", "f4"),
        ("bias", "f4"),
        # the share of the pixels that have a further afterpulse
        ("afterpulses", "f4"),
        # the share of the light that lands in a neighbouring pixel
        ("blur", "f4"),
        # the light over the simulations', and the factor on the charges that mending applies
        ("light", "f4"),
        ("scale", "f4"),
        # the shares of the camera that are dead, `hole_share` and `starlit_share`
        ("dead", "f4"),
        ("holes", "f4"),
        ("starlit", "f4"),
        # where its rows of `PIXEL` start; -1 if all pixels are alike
        ("first_pixel", "i8"),
    ]
)
#: How a pixel differs from the others of its camera.
PIXEL = np.dtype([("gain", "f4"), ("delay", "f4"), ("bias", "f4"), ("noise", "f4")])
#: With less noise than this share of its camera's, a pixel is dead: filled from its neighbours,
#: or, below the second share, left empty.
DEAD_NOISE, EMPTY_NOISE = 0.7, 0.15
#: Afterpulses are counted from this charge on, and their spectrum is taken to fall by e over as
#: much again, as that of a photomultiplier roughly does.
AFTERPULSE_PE = 4.0


class Changes(NamedTuple):
    """For some images."""

    #: a `CAMERA` for each image
    cameras: np.ndarray
    pixels: np.ndarray


def unchanged_cameras(n: int) -> np.ndarray:
    cameras = np.zeros(n, CAMERA)
    cameras["noise"], cameras["light"], cameras["scale"], cameras["first_pixel"] = 1, 1, 1, -1
    return cameras


def unchanged_pixels(n: int) -> np.ndarray:
    pixels = np.zeros(n, PIXEL)
    pixels["gain"] = pixels["noise"] = 1
    return pixels


def starlit_share(noise: np.ndarray) -> np.ndarray:
    """How much of each camera is lost to stars, from its pixels' noise along the last axis."""
    return (1 - 1 / np.maximum(noise, 1)).mean(axis=-1)


def hole_share(is_dead: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The share of the pairs of neighbours that are both dead, which filling cannot make up for."""
    pixel, column = np.nonzero(neighbours >= 0)
    return (is_dead[..., pixel] & is_dead[..., neighbours[pixel, column]]).mean(axis=-1)
