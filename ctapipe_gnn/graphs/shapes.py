"""The moments of each cleaned image, which give the default graphs their frame."""

import numpy as np

from ..core.compiled import kernel
from ..data.events import Images
from ..data.layout import LayoutArrays
from .cleaning import Cleaned

#: In units of 100 m; keeps ratios finite for a core at the telescope.
IMPACT_FLOOR = 0.1
#: Below the electronic noise of any camera; an image with less has no measurable noise.
_LOWEST_NOISE_PE = 0.3
_LOWEST_TIME_SPREAD_NS = 0.1

#: Angles are in degrees. A point or direction of a plane is the complex number x + iy.
SHAPE = np.dtype(
    [
        ("image", "i8"),
        ("telescope", "i8"),
        ("size", "f8"),
        ("noise", "f8"),
        ("n_pixels", "f8"),
        ("peak", "f8"),
        ("leakage", "f8"),
        ("cog", "c16"),
        ("axis", "c16"),
        # +1 or -1: to which side of the axis "across" counts
        ("parity", "f8"),
        ("length", "f8"),
        ("width", "f8"),
        ("skewness", "f8"),
        # NaN without times
        ("time", "f8"),
        ("time_slope", "f8"),
        ("time_spread", "f8"),
        # The stereo geometry in this image's frame, along + i across; 0 for a lone image.
        ("source", "c16"),
        ("impact", "c16"),
    ]
)


@kernel
def in_frame(vector: complex, axis: complex, parity: float) -> complex:
    """A vector's parts along and across an axis."""
    turned = vector * axis.conjugate()
    return complex(turned.real, parity * turned.imag)


@kernel
def squash(value: float) -> float:
    """Linear near zero and a square root far from it, so that outliers stay tame."""
    return value / np.sqrt(np.float32(1) + np.abs(value))


@kernel
def measure_shapes(
    layout: LayoutArrays, images: Images, cleaned: Cleaned, chosen: np.ndarray, use_times: bool
) -> np.ndarray:
    """Measure the moments of some images.

    Parameters
    ----------
    layout, images, cleaned
    chosen : numpy.ndarray
        Indices of images that survive cleaning.
    use_times : bool

    Returns
    -------
    numpy.ndarray of `SHAPE`
        Each axis points to the image's longer tail.
    """
    shapes = np.zeros(len(chosen), SHAPE)
    points = np.empty(len(layout.xy), np.complex128)
    charge, time = np.empty(len(layout.xy)), np.empty(len(layout.xy))
    for graph, image in enumerate(chosen):
        shape, tel, start = shapes[graph], images.telescope[image], images.ptr[image]
        shape.image, shape.telescope, shape.size = image, tel, cleaned.size[image]
        shape.noise = max(cleaned.noise[image], _LOWEST_NOISE_PE)
        first, scale = layout.first_pixel[tel], layout.degrees_per_m[tel]
        ring, n = cleaned.ring[start : images.ptr[image + 1]], 0
        for pixel in range(len(ring)):
            if ring[pixel] == 0:
                points[n] = (
                    complex(layout.xy[first + pixel, 0], layout.xy[first + pixel, 1]) * scale
                )
                charge[n], time[n] = images.charge[start + pixel], images.time[start + pixel]
                shape.peak = max(shape.peak, charge[n])
                shape.leakage += layout.on_border[first + pixel] * charge[n] / shape.size
                shape.cog += points[n] * (charge[n] / shape.size)
                n += 1
        shape.n_pixels, shape.time = n, np.nan
        _moments(shape, points[:n], charge, layout.pitch[tel] * scale)
        if use_times and cleaned.has_times[image]:
            _time_gradient(shape, points[:n], charge, time)
    return shapes


@kernel
def _moments(shape: np.record, points: np.ndarray, charge: np.ndarray, pitch: float) -> None:
    trace, stretch = 0.0, 0j
    for pixel in range(len(points)):
        offset, weight = points[pixel] - shape.cog, charge[pixel] / shape.size
        trace += weight * (offset.real**2 + offset.imag**2)
        stretch += weight * offset * offset
    # A pixel's own extent keeps the width of a one-row image above zero.
    shape.length = np.sqrt((trace + abs(stretch)) / 2 + pitch**2 / 12)
    shape.width = np.sqrt((trace - abs(stretch)) / 2 + pitch**2 / 12)
    angle = np.arctan2(stretch.imag, stretch.real) / 2
    shape.axis = complex(np.cos(angle), np.sin(angle))
    for pixel in range(len(points)):
        along = in_frame(points[pixel] - shape.cog, shape.axis, 1.0).real
        shape.skewness += charge[pixel] / shape.size * (along / shape.length) ** 3
    if shape.skewness < 0:
        shape.axis, shape.skewness = -shape.axis, -shape.skewness


@kernel
def _time_gradient(
    shape: np.record, points: np.ndarray, charge: np.ndarray, time: np.ndarray
) -> None:
    total = mean = 0.0
    for pixel in range(len(points)):
        if not np.isnan(time[pixel]):
            total += charge[pixel]
            mean += charge[pixel] * time[pixel]
    shape.time = mean / total
    covariance = variance = 0.0
    for pixel in range(len(points)):
        if not np.isnan(time[pixel]):
            delay, weight = time[pixel] - shape.time, charge[pixel] / total
            covariance += weight * delay * in_frame(points[pixel] - shape.cog, shape.axis, 1.0).real
            variance += weight * delay**2
    shape.time_slope = covariance / shape.length**2
    shape.time_spread = np.sqrt(
        max(variance - covariance * shape.time_slope, 0.0) + _LOWEST_TIME_SPREAD_NS**2
    )
