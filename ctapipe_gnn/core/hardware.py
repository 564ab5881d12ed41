"""Choosing the device and the precision, and keeping the CPU busy with useful work."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def choose_device(name: str) -> torch.device:
    """``"auto"`` is a GPU if there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("PyTorch finds no GPU. Choose 'cpu', or install its CUDA build.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware, and so faster than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


@contextmanager
def torch_threads(n_threads: int) -> Iterator[None]:
    """Set torch's number of threads for a while."""
    before = torch.get_num_threads()
    torch.set_num_threads(n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, which then zeroes it anew.

    Keeping the very largest, EdgeConv's in training, fragments the heap to twice its size. So they
    are returned where torch uses huge pages, which makes them cheap to get again.
    """
    if platform.libc_ver()[0] == "glibc":
        largest_mb = 24 if os.environ.get("THP_MEM_ALLOC_ENABLE") == "1" else 256
        mallopt = ctypes.CDLL("libc.so.6").mallopt
        mallopt(_M_MMAP_THRESHOLD, largest_mb * 2**20)
        mallopt(_M_TRIM_THRESHOLD, 2**30)
