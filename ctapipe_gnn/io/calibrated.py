"""Keeping the calibrated events of a raw file, as DL1."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import tables
from ctapipe.containers import ArrayEventContainer, SimulatedShowerContainer
from ctapipe.io import DataWriter, EventSource, SimTelEventSource
from traitlets.config import Config

from ..core.parallel import calls_behind
from .dl2 import quiet_pytables
from .pointing import write_drive_logs
from .reader import Copy
from .tracks import thinned, to_seconds

#: Each holds on to its waveforms.
_EVENTS_BEHIND = 8
_POINTINGS_BETWEEN_THINNING = 10_000
_HIGH_GAIN = 0


@contextmanager
def writing_events(
    source: EventSource,
    copy: Copy,
    config: Config,
    pointing: Callable[[ArrayEventContainer, int], tuple[float, float]],
) -> Iterator[Callable[[ArrayEventContainer], None]]:
    """Gives a function that has ctapipe write a calibrated event."""
    #: by telescope: time, altitude and azimuth, which ctapipe writes for simulations only
    logs: dict[int, list] = defaultdict(list)

    def write_event(event: ArrayEventContainer) -> None:
        _make_writable(event, copy.with_images, source.is_simulation)
        if not source.is_simulation:
            time = float(to_seconds(event.trigger.time))
            for tel_id in map(int, event.trigger.tels_with_trigger):
                logs[tel_id].append((time, *pointing(event, tel_id)))
                if len(logs[tel_id]) % _POINTINGS_BETWEEN_THINNING == 0:
                    logs[tel_id] = [logs[tel_id][row] for row in thinned(*_split(logs[tel_id]))]
        writer(event)

    # Noise hardly compresses, and ctapipe's level 5 spends six times as long on it.
    settings = Config(DataWriter=Config(compression_level=1))
    settings.merge(config)
    levels = dict(write_dl1_images=copy.with_images, write_dl1_parameters=False, write_dl2=True)
    with quiet_pytables():
        with DataWriter(source, output_path=copy.path, config=settings, **levels) as writer:
            writer.write_dl2 = False  # it only kept ctapipe from warning of a file without results
            # Other sources may reuse their containers, or use HDF5, which bears only one thread.
            beside = copy.n_threads > 1 and type(source) is SimTelEventSource
            with calls_behind(write_event, _EVENTS_BEHIND if beside else 0) as write:
                yield write
            if source.is_simulation:
                writer.write_simulated_shower_distributions(source.simulated_shower_distributions)
        if logs:
            with tables.open_file(str(copy.path), "a") as file:
                write_drive_logs(file, {tel_id: _split(rows) for tel_id, rows in logs.items()})


def _split(rows: list) -> tuple[np.ndarray, np.ndarray]:
    table = np.array(rows, float)
    return table[:, 0], table[:, 1:]


def _make_writable(event: ArrayEventContainer, with_images: bool, is_simulation: bool) -> None:
    """ctapipe's writer and reader need all rows of a table alike, and none missing."""
    if is_simulation and event.simulation.shower is None:
        event.simulation.shower = SimulatedShowerContainer()
    for tel_id, camera in event.dl1.tel.items() if with_images else ():
        if camera.image.ndim == 2:  # interleaved calibration events keep both gains
            camera.image = camera.image[_HIGH_GAIN]
            camera.peak_time = np.atleast_2d(camera.peak_time)[_HIGH_GAIN]
            camera.is_valid = bool(np.all(camera.is_valid))
        if is_simulation and (truth := event.simulation.tel[tel_id]).true_image is None:
            truth.true_image = np.full(len(camera.image), -1, np.int32)  # ctapipe's "unknown"
