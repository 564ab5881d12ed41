"""How a training shares out its cores."""

from typing import NamedTuple

import torch

#: Threads that prepare batches: a GPU needs many, while a CPU's cores are busy with the network.
_MAX_GPU_LOADERS, _CPU_CORES_PER_LOADER = 6, 8
#: With fewer events in a part, its thread would mostly wait for Python.
_LEAST_PART = 64


class Cores(NamedTuple):
    """Numbers of threads."""

    loaders: int
    #: see `parts.forward_in_parts`; 1 takes a batch as a whole
    parts: int
    #: torch's, for each operation
    team: int


def share_out(cores: int, device: torch.device, batch_size: int, is_divisible: bool) -> Cores:
    if device.type == "cuda":
        return Cores(min(cores - 1, _MAX_GPU_LOADERS), 1, 1)
    parts = max(1, min(cores, batch_size // _LEAST_PART)) if is_divisible else 1
    return Cores(min(cores - 1, 1 + cores // _CPU_CORES_PER_LOADER), parts, cores // parts)
