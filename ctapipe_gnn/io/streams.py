"""From ctapipe's containers to `Events`, one event after the other."""

import math
import warnings
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import astropy.units as u
import numpy as np
import tables
from ctapipe.containers import ArrayEventContainer, PointingMode
from ctapipe.io import EventSource

from ..core.ragged import pointers
from ..data.absence import TriggerHistory
from ..data.events import RECORD, Events, blank_records
from ..data.layout import Layout
from ..errors import InputError, MismatchWarning
from .pointing import block_track, read_drive_log
from .reader import TRUTH, no_images, set_event_types
from .table_reader import TableReader
from .tracks import Fixed, Track, checked, to_seconds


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


class Stream:
    """Takes calibrated events in their order, with their source and monitoring files if known."""

    def __init__(
        self, layout: Layout, source: EventSource | None = None, logs: Sequence[tables.File] = ()
    ):
        self.layout, self._source = layout, source
        self._tel_ids = layout.tel_ids.tolist()
        self._history, self._reported = TriggerHistory(layout.design_index), set[int]()
        self._log = cache(partial(read_drive_log, logs))
        self._block = cache(self._find_block)

    def extract(self, event: ArrayEventContainer) -> Extract:
        """Copy the layout's images out of the next event."""
        record, triggered = _record_of(event), event.trigger.tels_with_trigger
        # Hand-made events often have images and no trigger information.
        heard = {*(() if triggered is None else triggered), *event.dl1.tel}
        silent, images = np.array([tel_id not in heard for tel_id in self._tel_ids]), []
        self._advance(record)
        if record["is_shower"]:
            if event.dl1.tel and all(camera.image is None for camera in event.dl1.tel.values()):
                raise no_images()
            silent &= ~self._switched_off(record, ~silent)
        elif not record["is_pedestal"]:
            return Extract(record, silent, [])
        for index, tel_id in enumerate(self._tel_ids):
            if (camera := event.dl1.tel.get(tel_id)) is None or camera.image is None:
                continue
            charge = np.array(camera.image, np.float32)
            if charge.shape != (self.layout.n_pixels[index],):
                if record["is_pedestal"]:  # interleaved ones may keep both gains
                    continue
                raise InputError(
                    f"Telescope {tel_id} has an image of shape {charge.shape} for a camera of "
                    f"{self.layout.n_pixels[index]} pixels. Calibrate with gain selection."
                )
            time = np.empty(len(charge), np.float32)
            time[:] = np.nan if camera.peak_time is None else camera.peak_time
            images.append(_Image(index, self.pointing(event, tel_id), charge, time))
        return Extract(record, silent, images)

    def join(self, extracts: Sequence[Extract]) -> Events:
        """Extracts as one batch."""
        images = [image for each in extracts for image in each.images]
        nothing = np.empty(0, np.float32)
        return Events(
            self.layout,
            np.array([each.record for each in extracts], RECORD),
            np.array([each.silent for each in extracts]),
            pointers(np.array([len(each.images) for each in extracts])),
            np.array([image.telescope for image in images], np.int64),
            checked(np.array([image.pointing for image in images], float).reshape(-1, 2)),
            np.concatenate([nothing, *(image.charge for image in images)]),
            np.concatenate([nothing, *(image.time for image in images)]),
        )

    def pointing(self, event: ArrayEventContainer, tel_id: int) -> tuple[float, float]:
        """Altitude and azimuth in rad: of a drive log, the telescope, the array or the block."""
        if (log := self._log(tel_id)) is not None:
            return _at_time_of(event, log)
        if tel_id in event.monitoring.tel:
            own = event.monitoring.tel[tel_id].pointing
            alt, az = own.altitude.to_value(u.rad), own.azimuth.to_value(u.rad)
            if math.isfinite(alt + az):
                return alt, az
        array = event.monitoring.pointing
        alt, az = array.array_altitude.to_value(u.rad), array.array_azimuth.to_value(u.rad)
        if math.isfinite(alt + az):
            return alt, az
        return _at_time_of(event, self._block(event.index.obs_id))

    def _advance(self, record: np.void) -> None:
        """Told of each event first."""

    def _find_block(self, obs_id: int) -> Track:
        if self._source is None or (block := self._source.observation_blocks.get(obs_id)) is None:
            return Fixed()
        plan = self._source.scheduling_blocks.get(block.sb_id)
        return block_track(
            block.subarray_pointing_frame,
            u.Quantity([block.subarray_pointing_lat, block.subarray_pointing_lon]).to_value(u.rad),
            plan is not None and plan.pointing_mode is PointingMode.TRACK,
            self._source.subarray.reference_location,
        )

    def _switched_off(self, record: np.void, triggered: np.ndarray) -> np.ndarray:
        if self._source is not None and self._source.is_simulation:
            return np.zeros_like(triggered)
        off = self._history(int(record["obs_id"]), triggered)
        for tel_id in set(self.layout.tel_ids[off].tolist()) - self._reported:
            self._reported.add(tel_id)
            warnings.warn(
                f"Telescope {tel_id} seems switched off, and counts as absent until it triggers. "
                "The few events that it took to tell counted it as silent: leave it out with "
                "--allowed-tels (in the stage: --GNNReconstructor.allowed_tels).",
                MismatchWarning,
                stacklevel=2,
            )
        return off


class FileStream(Stream):
    """The events of a file that ``reader`` has open too, and knows more of than they tell."""

    def __init__(self, layout: Layout, reader: TableReader):
        super().__init__(layout)
        self.reader, self._off = reader, reader.off_bits(layout)
        #: of the latest event, in the file
        self.row = 0

    def _advance(self, record: np.void) -> None:
        records, ids = self.reader.records, ("obs_id", "event_id")
        while any(records[name][self.row] != record[name] for name in ids):  # some are skipped
            self.row += 1

    def _switched_off(self, record: np.void, triggered: np.ndarray) -> np.ndarray:
        return np.unpackbits(self._off[self.row], count=len(triggered)).view(bool)

    def pointing(self, event: ArrayEventContainer, tel_id: int) -> tuple[float, float]:
        [[alt, az]] = self.reader.pointing(tel_id, np.array([self.row]))
        return alt, az


def _at_time_of(event: ArrayEventContainer, track: Track) -> tuple[float, float]:
    [[alt, az]] = track(np.atleast_1d(to_seconds(event.trigger.time)))
    return alt, az


def _record_of(event: ArrayEventContainer) -> np.void:
    record: Any = blank_records(1)[0]
    record["obs_id"] = int(event.index.obs_id) % 2**64
    record["event_id"] = int(event.index.event_id) % 2**64
    set_event_types(record, event.trigger.event_type.value)
    if event.simulation is not None and (shower := event.simulation.shower) is not None:
        for name, (field, unit) in TRUTH.items():
            if shower[name] is not None:
                record[field] = shower[name].to_value(unit) if unit else shower[name]
    return record
