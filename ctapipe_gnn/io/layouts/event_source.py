"""Events from any ctapipe EventSource, sim_telarray files among them."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np
from ctapipe.calib import CameraCalibrator
from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Component
from ctapipe.io import DataLevel, EventSource

from ...core.ragged import pointers
from ...data.events import RECORD, Events, blank_records
from ...data.layout import Layout
from ...errors import InputError
from ..read_ahead import unpacking_ahead
from ..reader import CHUNK_PIXELS, TRUTH, Chunk, Reader, is_shower, no_images, reading

_WAVEFORMS = (DataLevel.R1, DataLevel.DL0)
_MAX_CHUNK_EVENTS = 64


class _Image(NamedTuple):
    telescope: int
    pointing: tuple[float, float]
    charge: np.ndarray
    time: np.ndarray


class Extract(NamedTuple):
    """What is kept of a container, which its source may reuse and whose waveforms are large."""

    record: np.void
    silent: np.ndarray
    images: list[_Image]


def extract(event: ArrayEventContainer, layout: Layout) -> Extract:
    """Copy the layout's images out of a calibrated event."""
    record, of_shower = blank_records(1)[0], is_shower(event.trigger.event_type.value)
    record["obs_id"], record["event_id"] = map(
        _unsigned, (event.index.obs_id, event.index.event_id)
    )
    record["is_shower"] = of_shower
    if event.simulation is not None and (shower := event.simulation.shower) is not None:
        for name, (field, unit) in TRUTH.items():
            record[field] = shower[name].to_value(unit) if unit else shower[name]

    triggered = event.trigger.tels_with_trigger
    # Hand-made events often have images and no trigger information.
    heard = {*(() if triggered is None else triggered), *event.dl1.tel}
    images, has_any = [], any(camera.image is not None for camera in event.dl1.tel.values())
    if of_shower and event.dl1.tel and not has_any:
        raise no_images()
    for index, tel_id in enumerate(tel_ids := layout.tel_ids.tolist()):
        camera = event.dl1.tel.get(tel_id)
        if camera is None or camera.image is None or not of_shower:
            continue
        charge = np.array(camera.image, np.float32)
        if charge.shape != (layout.n_pixels[index],):
            raise InputError(
                f"Telescope {tel_id} has an image of shape {charge.shape} for a camera of "
                f"{layout.n_pixels[index]} pixels. Calibrate with gain selection."
            )
        time = np.empty(len(charge), np.float32)
        time[:] = np.nan if camera.peak_time is None else camera.peak_time
        images.append(_Image(index, _pointing(event, tel_id), charge, time))
    return Extract(record, np.array([tel_id not in heard for tel_id in tel_ids]), images)


def _unsigned(number: Any) -> int:
    return int(number) % 2**64


def _pointing(event: ArrayEventContainer, tel_id: int) -> tuple[float, float]:
    if tel_id in event.monitoring.tel:
        own = event.monitoring.tel[tel_id].pointing
        alt, az = own.altitude.to_value(u.rad), own.azimuth.to_value(u.rad)
        if math.isfinite(alt + az):
            return alt, az
    array = event.monitoring.pointing
    return array.array_altitude.to_value(u.rad), array.array_azimuth.to_value(u.rad)


def join(extracts: Sequence[Extract], layout: Layout) -> Events:
    """Extracts as one batch."""
    images = [image for each in extracts for image in each.images]
    nothing = np.empty(0, np.float32)
    return Events(
        layout,
        np.array([each.record for each in extracts], RECORD),
        np.array([each.silent for each in extracts]),
        pointers(np.array([len(each.images) for each in extracts])),
        np.array([image.telescope for image in images], np.int64),
        np.array([image.pointing for image in images], float).reshape(-1, 2),
        np.concatenate([nothing, *(image.charge for image in images)]),
        np.concatenate([nothing, *(image.time for image in images)]),
    )


class SourceReader(Reader):
    """Calibrates a source's events with ctapipe, unless they come with images."""

    def __init__(self, source: EventSource, parent: Component):
        self.source, self.subarray, self.path = source, source.subarray, Path(source.input_url)
        #: sees each calibrated event
        self.on_event: Callable[[ArrayEventContainer], None] | None = None
        self._calibrate = None
        if DataLevel.DL1_IMAGES not in source.datalevels:
            if not source.has_any_datalevel(_WAVEFORMS):
                raise no_images()
            self._calibrate = CameraCalibrator(subarray=self.subarray, parent=parent)

    def chunks(self, layout: Layout, chunk_size: int | None = None) -> Iterator[Chunk]:
        extracts, triggered, n_pixels = [], [], 0
        for event in self._events():
            if self.on_event:
                self.on_event(event)
            extracts.append(extract(event, layout))
            triggered.append(self.subarray.tel_ids_to_mask(event.trigger.tels_with_trigger))
            n_pixels += sum(len(image.charge) for image in extracts[-1].images)
            if len(extracts) == (chunk_size or _MAX_CHUNK_EVENTS) or n_pixels > CHUNK_PIXELS:
                yield Chunk(join(extracts, layout), np.array(triggered))
                extracts, triggered, n_pixels = [], [], 0
        if extracts:
            yield Chunk(join(extracts, layout), np.array(triggered))

    def reading_ahead(self) -> AbstractContextManager[None]:
        return unpacking_ahead(self.source)

    def _events(self) -> Iterator[ArrayEventContainer]:
        events = iter(self.source)
        while True:
            with reading(), warnings.catch_warnings():
                # ctapipe takes the end of half a file for the end of the run.
                warnings.filterwarnings("error", ".*(truncated|EOFError)")
                event = next(events, None)
                if event is None:
                    return
                if self._calibrate:
                    self._calibrate(event)
            yield event
