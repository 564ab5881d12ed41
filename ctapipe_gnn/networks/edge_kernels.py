"""The loops of `edge_blocks`, over float32 arrays of (n_edges, width)."""

import numpy as np

from ..core.compiled import vector_kernel
from .silu import sigmoid, slope


@vector_kernel
def silu(z: np.ndarray, scale: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Of ``y = z * scale + shift``."""
    out = np.empty_like(z)
    for edge in range(len(z)):
        for channel in range(z.shape[1]):
            y = z[edge, channel] * scale[channel] + shift[channel]
            out[edge, channel] = y * sigmoid(y)
    return out


@vector_kernel
def silu_backward(
    gradient: np.ndarray, z: np.ndarray, scale: np.ndarray, shift: np.ndarray, of_y: np.ndarray
) -> None:
    """Fill ``of_y``, and replace ``gradient`` by `silu`'s result, which needs the same sigmoid."""
    for edge in range(len(z)):
        for channel in range(z.shape[1]):
            y = z[edge, channel] * scale[channel] + shift[channel]
            gate = sigmoid(y)
            of_y[edge, channel] = gradient[edge, channel] * slope(y, gate)
            gradient[edge, channel] = y * gate


@vector_kernel
def norm_backward(
    of_y: np.ndarray, z: np.ndarray, scale: np.ndarray, per_z: np.ndarray, offset: np.ndarray
) -> np.ndarray:
    """The gradient of ``z``."""
    out = np.empty_like(z)
    for edge in range(len(z)):
        for channel in range(z.shape[1]):
            through_statistics = per_z[channel] * z[edge, channel] + offset[channel]
            out[edge, channel] = scale[channel] * of_y[edge, channel] - through_statistics
    return out


@vector_kernel
def column_sums(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of ``a`` and of ``a * b``, for each channel."""
    plain, products = np.zeros(a.shape[1], np.float32), np.zeros(a.shape[1], np.float32)
    for edge in range(len(a)):
        for channel in range(a.shape[1]):
            plain[channel] += a[edge, channel]
            products[channel] += a[edge, channel] * b[edge, channel]
    return np.stack((plain, products)).astype(np.float64)


@vector_kernel
def gather(values: np.ndarray, rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """``values[rows].sum(axis=1) * weight[:, None]``."""
    out = np.zeros((len(rows), values.shape[1]), np.float32)
    for edge in range(len(rows)):
        for end in range(rows.shape[1]):
            row, factor = rows[edge, end], weight[edge]
            for channel in range(values.shape[1]):
                out[edge, channel] += factor * values[row, channel]
    return out


@vector_kernel
def scatter(edges: np.ndarray, rows: np.ndarray, weight: np.ndarray, out: np.ndarray) -> None:
    """Add the transpose of `gather` to ``out``."""
    for edge in range(len(rows)):
        for end in range(rows.shape[1]):
            row, factor = rows[edge, end], weight[edge]
            for channel in range(edges.shape[1]):
                out[row, channel] += factor * edges[edge, channel]
