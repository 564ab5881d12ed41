"""Keeping the calibrated events of a raw file, as DL1."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tables
from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Provenance
from ctapipe.io import DataWriter, SimTelEventSource
from traitlets.config import Config

from ..core.parallel import calls_behind
from .dl2 import quiet_pytables
from .layouts.event_source import SourceReader

#: PyTables has two buffers of 16 MB for each table, and an array may have hundreds of tables.
_BUFFER_BYTES = 2**19
#: Each holds on to its waveforms.
_EVENTS_BEHIND = 8


@contextmanager
def writing_events(
    reader: SourceReader, path: Path, with_images: bool, config: Config, n_threads: int
) -> Iterator[None]:
    """Have ctapipe write each event that the reader calibrates."""
    source = reader.source

    def write_event(event: ArrayEventContainer) -> None:
        for tel_id in event.dl1.tel if with_images and source.is_simulation else ():
            # ctapipe cannot read images without true ones; -1 is its mark for unknown.
            if (truth := event.simulation.tel[tel_id]).true_image is None:
                truth.true_image = np.full(event.dl1.tel[tel_id].image.shape[-1], -1, np.int32)
        writer(event)

    # Noise hardly compresses, and ctapipe's level 5 spends six times as long on it.
    settings = Config(DataWriter=Config(compression_level=1))
    settings.merge(config)
    levels = dict(write_dl1_images=with_images, write_dl1_parameters=False, write_dl2=True)
    with quiet_pytables():
        with _pytables_parameters(IO_BUFFER_SIZE=_BUFFER_BYTES, CHUNK_CACHE_SIZE=_BUFFER_BYTES):
            writer = DataWriter(source, output_path=path, config=settings, **levels)
        with writer:
            writer.write_dl2 = False  # it only kept ctapipe from warning of a file without results
            # Other sources may reuse their containers, or use HDF5, which bears only one thread.
            beside = n_threads > 1 and type(source) is SimTelEventSource
            with calls_behind(write_event, _EVENTS_BEHIND * beside) as reader.on_event:
                yield
            if source.is_simulation:
                writer.write_simulated_shower_distributions(source.simulated_shower_distributions)
    Provenance().current_activity.output.pop()  # the writer's entry, under the hidden name


@contextmanager
def _pytables_parameters(**values: int) -> Iterator[None]:
    """For the files opened meanwhile; `DataWriter` passes none on."""
    before = {name: getattr(tables.parameters, name) for name in values}
    vars(tables.parameters).update(values)
    try:
        yield
    finally:
        vars(tables.parameters).update(before)
