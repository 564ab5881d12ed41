"""Splitting a file into periods, and measuring each before its events are scored."""

import zlib
from collections import Counter, deque
from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..core.parallel import map_ahead
from ..data.events import Events
from ..data.layout import Layout
from ..graphs.builder import GraphBuilder
from ..io.reader import Chunk
from .blur import Gauge
from .measuring import MIN_IMAGES, measure, prepare
from .state import CameraState, Period

#: A run is measured anew after this many events, since stars move through the cameras.
PERIOD_EVENTS = 200_000
#: A period is measured on its events within this many pixels of its first: so many images of each
#: telescope, within these limits. They wait in memory meanwhile, at 8 bytes a pixel.
_IMAGES, _LEAST_PIXELS, _MOST_PIXELS = 1000, 14_000_000, 48_000_000
#: An event counts as this many pixels at least, so that events without images fill a sample too.
_EVENT_PIXELS = 300


@dataclass(frozen=True)
class Meter:
    """Measures the cameras of a layout as a model sees them."""

    layout: Layout
    builder: GraphBuilder
    #: for each telescope
    gauges: Sequence[Gauge | None]

    @property
    def sample_pixels(self) -> int:
        return int(np.clip(_IMAGES * self.layout.n_pixels.sum(), _LEAST_PIXELS, _MOST_PIXELS))

    def __call__(self, sample: Sequence[Events], n_threads: int = 0) -> dict[int, CameraState]:
        """By index in the layout."""
        if sum(len(events.telescope) for events in sample) < MIN_IMAGES:
            return {}
        cleaning, stereo = self.builder.cleaning, not self.builder.mono
        parts = list(map_ahead(lambda each: prepare(each, cleaning, stereo), sample, n_threads))
        return measure(parts, self.gauges, n_threads)


class Measured(NamedTuple):
    chunk: Chunk
    periods: list[Period]
    #: of each event, an index into ``periods``
    period: np.ndarray


def sizes_of(events: Events) -> np.ndarray:
    """What each event counts towards a sample."""
    return np.maximum(np.diff(events.images.ptr[events.image_ptr]), _EVENT_PIXELS)


def checksum_of(events: Events, event: int) -> int:
    """Of an event's ids and charges, by which a night file knows a simulation that it is of."""
    start, stop = events.images.ptr[events.image_ptr[event : event + 2]]
    charge = np.nan_to_num(events.charge[start:stop], posinf=0, neginf=0).round(2)
    return zlib.crc32(charge.tobytes(), zlib.crc32(events.records["event_id"][event].tobytes()))


def with_periods(chunks: Iterable[Chunk], meter: Meter, n_threads: int = 0) -> Generator[Measured]:
    """The chunks, a sample behind their reading. No result depends on the chunks' sizes."""
    window = _Window(meter, n_threads)
    for chunk in chunks:
        window.add(chunk)
        while window.waiting and window.n_pixels >= window.waiting[0].end + meter.sample_pixels:
            yield window.release()
    while window.waiting:
        yield window.release()


class _Waiting(NamedTuple):
    chunk: Chunk
    #: the obs_id and the number in its run of each period in the chunk; each event's index there
    keys: list[tuple[int, int]]
    key: np.ndarray
    #: the pixels in the file before each event, and up to the end of the chunk
    place: np.ndarray
    end: int


@dataclass
class _Window:
    meter: Meter
    n_threads: int
    waiting: deque[_Waiting] = field(default_factory=deque)
    n_pixels: int = 0
    n_events: Counter[int] = field(default_factory=Counter)
    periods: dict[tuple[int, int], Period] = field(default_factory=dict)

    def add(self, chunk: Chunk) -> None:
        obs_ids, sizes = chunk.events.records["obs_id"], sizes_of(chunk.events)
        keys, key = list[tuple[int, int]](), np.zeros(len(obs_ids), np.int64)
        for obs_id in np.unique(obs_ids).tolist():
            rows = np.flatnonzero(obs_ids == obs_id)
            number = (self.n_events[obs_id] + np.arange(len(rows))) // PERIOD_EVENTS
            key[rows] = len(keys) + number - number[0]
            keys += [(obs_id, n) for n in range(number[0], number[-1] + 1)]
            self.n_events[obs_id] += len(rows)
        place = self.n_pixels + np.cumsum(sizes) - sizes
        self.n_pixels += int(sizes.sum())
        self.waiting.append(_Waiting(chunk, keys, key, place, self.n_pixels))

    def release(self) -> Measured:
        first = self.waiting[0]
        for number, key in enumerate(first.keys):
            if key not in self.periods:
                self.periods[key] = self._measure(key, int(np.argmax(first.key == number)))
        self.waiting.popleft()
        return Measured(first.chunk, [self.periods[key] for key in first.keys], first.key)

    def _measure(self, key: tuple[int, int], first_event: int) -> Period:
        first, sample = self.waiting[0], []
        end = first.place[first_event] + self.meter.sample_pixels
        for each in (each for each in self.waiting if key in each.keys):
            wanted, events = (
                (each.key == each.keys.index(key)) & (each.place < end),
                each.chunk.events,
            )
            sample.append(events if wanted.all() else events.take(np.flatnonzero(wanted)))
        before = self.periods.get((key[0], key[1] - 1))
        if before and 2 * sum(sizes_of(each).sum() for each in sample) < self.meter.sample_pixels:
            return before  # the short end of a run tells less than the period before it
        tel_ids, events = self.meter.layout.tel_ids.tolist(), first.chunk.events
        cameras = {tel_ids[n]: state for n, state in self.meter(sample, self.n_threads).items()}
        first_id = int(events.records["event_id"][first_event])
        return Period(key[0], first_id, checksum_of(events, first_event), cameras)
