"""Choosing the device, the precision and torch's threads."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch
from llvmlite.binding import get_host_cpu_features

from ..errors import InputError
from .parallel import is_forked


def choose_device(name: str) -> torch.device:
    """``"auto"`` is a GPU if there is one, except after a fork, which CUDA does not survive."""
    if name == "auto":
        name = "cuda" if not is_forked() and torch.cuda.is_available() else "cpu"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise InputError("PyTorch finds no GPU. Choose 'cpu', or install its CUDA build.")
    return torch.device(name)


def has_bfloat16(device: torch.device) -> bool:
    """Whether bfloat16 products run in hardware, and so faster than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return get_host_cpu_features().get("avx512bf16", False)


@contextmanager
def torch_threads(n_threads: int) -> Iterator[None]:
    """Set torch's number of threads for a while."""
    before = torch.get_num_threads()
    # After a fork, OpenMP would wait for ever for the threads of the parent.
    torch.set_num_threads(1 if is_forked() else n_threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def fork_safe() -> Iterator[None]:
    """Where numpy shares MKL with torch, its products too would wait for a parent's threads."""
    with torch_threads(1) if is_forked() else nullcontext():
        yield
