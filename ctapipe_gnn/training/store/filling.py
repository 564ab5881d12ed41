"""Filling the graph store from input files, and finding what it holds already."""

import hashlib
import json
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ctapipe
from filelock import FileLock
from tqdm.auto import tqdm
from traitlets.config import Config

from ...config.settings import TelescopeCuts
from ...core.files import remove_leftovers
from ...core.parallel import available_cores
from ...core.workers import Killed, map_on_processes, worth_processes
from ...errors import InputError
from ...graphs.builder import GraphBuilder
from ...io.instrument import allowed_in, layouts_of
from ...io.opening import open_input
from ..cuts import Derived, chosen_cuts
from .shard import FORMAT_VERSION, is_whole, write_shard

log = logging.getLogger(__name__)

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


class Selector(NamedTuple):
    """Everything that decides which events of a file are stored, and how they are read."""

    builder: GraphBuilder
    allowed_tels: Collection[int]
    config: Config
    derived_cuts: Derived

    def describe(self) -> list[Any]:
        return [
            FORMAT_VERSION,
            ctapipe.__version__,
            (self.builder.mono, self.builder.min_images, *self.builder.cleaning),
            sorted(self.allowed_tels),
            sorted(_relevant(self.config)),
            [(len(each.pixels), repr(cuts)) for each, cuts in self.derived_cuts],
        ]


def fill_store(folder: Path, inputs: Sequence[Path], selector: Selector) -> list[Path]:
    """The shard of each input. Those that are missing or damaged are built, several at a time."""
    shards = [folder / f"{_fingerprint(path, selector.describe())}.shard" for path in inputs]
    missing = {path: shard for path, shard in zip(inputs, shards) if not is_whole(shard)}
    for path in (path for path, shard in missing.items() if shard.exists()):
        log.warning("The store's copy of '%s' is damaged, and is built again", path)
    n_jobs = worth_processes(list(missing))
    jobs = [(*pair, selector, available_cores() // n_jobs) for pair in missing.items()]
    built = map_on_processes(_build, jobs, n_jobs)
    for job, result in tqdm(built, "Storing", len(jobs), unit="file", disable=None, delay=1):
        if isinstance(result, Killed):
            raise InputError(f"'{job[0]}' was not stored: {result}. Ask for more, and run again.")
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


def _build(job: tuple[Path, Path, Selector, int]) -> None:
    path, shard, (builder, allowed_tels, config, derived), n_threads = job
    with open_input(path, config) as reader:
        subarray, given = reader.subarray, TelescopeCuts(reader.subarray, config=config)
        present = allowed_in(subarray, allowed_tels)
        layouts = layouts_of(subarray, present, lambda n, own: chosen_cuts(given(n), own, derived))
        shard.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(shard.with_suffix(".lock")):
            remove_leftovers(shard)
            if not is_whole(shard):
                batches = (chunk.events for chunk in reader.chunks(layouts[0], None, n_threads))
                n_ahead = n_threads if n_threads > 1 else 0
                write_shard(shard, batches, layouts, builder, n_ahead, reader.processing)
