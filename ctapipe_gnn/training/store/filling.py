"""Filling the graph store from input files, and finding what it holds already."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import ctapipe
from filelock import FileLock
from joblib import Parallel, delayed
from tqdm.auto import tqdm
from traitlets.config import Config

from ...config.components import TelescopeCuts
from ...core.parallel import available_cores, worth_processes
from ...errors import InputError
from ...graphs.builder import GraphBuilder
from ...io.instrument import layouts_of
from ...io.opening import open_input
from .shard import FORMAT_VERSION, write_shard

# Whatever else a configuration holds may change how events are read, calibrated or cut.
_IRRELEVANT_SECTIONS = {
    "Application",
    "Tool",
    "TrainGNNTool",
    "GNNTrainer",
    "TrainingSettings",
    "AugmentationSettings",
    "GraphSettings",
}


def fill_store(
    folder: Path,
    inputs: Sequence[Path],
    builder: GraphBuilder,
    allowed_tels: Collection[int],
    config: Config,
) -> list[Path]:
    """The shard of each input. Those that are missing are built, several at a time."""
    settings = [
        FORMAT_VERSION,
        ctapipe.__version__,
        (builder.mono, builder.min_images, builder.whole_camera, builder.settings.rings),
        sorted(allowed_tels),
        sorted(_relevant(config)),
    ]
    shards = [folder / f"{_fingerprint(path, settings)}.shard" for path in inputs]
    missing = {path: shard for path, shard in zip(inputs, shards) if not shard.exists()}
    n_jobs = worth_processes(list(missing))
    built = Parallel(n_jobs, return_as="generator_unordered")(
        delayed(_build)(path, shard, builder, allowed_tels, config, available_cores() // n_jobs)
        for path, shard in missing.items()
    )
    for _ in tqdm(built, "Storing", len(missing), unit="file", disable=None, delay=1):
        pass
    return shards


def _relevant(config: Mapping[str, Any], section: str = "") -> Iterator[str]:
    for name, value in config.items():
        if isinstance(value, Config):
            yield from _relevant(value, name)
        elif section not in _IRRELEVANT_SECTIONS:
            yield f"{section}.{name}={value!r}"


def _fingerprint(path: Path, settings: list[Any]) -> str:
    # No program can change a file and keep its ctime.
    status = path.stat()
    identity = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    return hashlib.sha256(json.dumps([identity, settings]).encode()).hexdigest()[:24]


def _build(
    path: Path,
    shard: Path,
    builder: GraphBuilder,
    allowed_tels: Collection[int],
    config: Config,
    n_threads: int,
) -> None:
    with open_input(path, config) as reader:
        subarray = reader.subarray
        # Files of different arrays may each hold a part of the allowed telescopes.
        present = set(allowed_tels) & set(subarray.tel) or allowed_tels
        try:
            layouts = layouts_of(subarray, present, TelescopeCuts(subarray, config=config))
        except KeyError as error:
            raise InputError(
                f"TelescopeCuts leaves a telescope without a value ({error}). "
                "Start each list with ['type', '*', value]."
            ) from error
        shard.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(shard.with_suffix(".lock")):
            for leftover in shard.parent.glob(f".{shard.name}.*.partial"):
                leftover.unlink()
            if not shard.exists():
                batches = (chunk.events for chunk in reader.chunks(layouts[0]))
                write_shard(shard, batches, layouts, builder, n_threads * (n_threads > 1))
