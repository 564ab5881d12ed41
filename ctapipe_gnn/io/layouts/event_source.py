"""Events from any ctapipe EventSource, sim_telarray files among them."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Component, non_abstract_children
from ctapipe.core.plugins import detect_and_import_plugins
from ctapipe.io import EventSource, SimTelEventSource

from ...data.layout import Layout
from ...errors import InputError
from ..calibrated import writing_events
from ..calibrating import Processor, with_processing
from ..faults import reading
from ..header import provenance_kept
from ..reader import CHUNK_PIXELS, Chunk, Chunks, Copy, Input, Reader
from ..streams import Stream

_MAX_CHUNK_EVENTS = 64


class SourceReader(Reader):
    """Calibrates a source's events with ctapipe, unless they come with images."""

    order = 100

    @classmethod
    def open(cls, given: Input) -> SourceReader | None:
        detect_and_import_plugins(EventSource.plugin_entry_point)
        for source in non_abstract_children(EventSource):
            if _can_read(source, given.path):
                return cls(source, given)
        return None

    def __init__(self, source: type[EventSource], given: Input):
        given.stack.enter_context(provenance_kept())
        self._parent = Component(config=with_processing(given.config, given.processing))
        self.source = given.stack.enter_context(source(input_url=given.path, parent=self._parent))
        self.subarray, self.path = self.source.subarray, given.path
        self._process = Processor(self.source, self._parent, given.stack)
        self.processing = self._process.description

    def chunks(self, layout: Layout, chunk_size: int | None = None, n_threads: int = 1) -> Chunks:
        return self._chunks(
            Stream(layout, self.source, self._process.logs), chunk_size, lambda event: None
        )

    def chunks_copied(self, layout: Layout, chunk_size: int | None, copy: Copy) -> Chunks:
        stream = Stream(layout, self.source, self._process.logs)
        with writing_events(self.source, copy, self._parent.config, stream.pointing) as write:
            yield from self._chunks(stream, chunk_size, write)

    def _chunks(
        self, stream: Stream, chunk_size: int | None, write: Callable[[ArrayEventContainer], None]
    ) -> Chunks:
        extracts, triggered, n_pixels = [], [], 0
        for event in self._events():
            extracts.append(stream.extract(event))
            triggered.append(self.subarray.tel_ids_to_mask(event.trigger.tels_with_trigger))
            write(event)
            n_pixels += sum(len(image.charge) for image in extracts[-1].images)
            if len(extracts) == (chunk_size or _MAX_CHUNK_EVENTS) or n_pixels > CHUNK_PIXELS:
                yield Chunk(stream.join(extracts), np.array(triggered))
                extracts, triggered, n_pixels = [], [], 0
        check_whole(self.source)
        if extracts:
            yield Chunk(stream.join(extracts), np.array(triggered))

    def _events(self) -> Iterator[ArrayEventContainer]:
        events = filter(self._process, self.source)
        while True:
            with reading(), warnings.catch_warnings():
                # ctapipe takes the end of half a file for the end of the run.
                warnings.filterwarnings("error", ".*(truncated|EOFError)")
                if (event := next(events, None)) is None:
                    return
            yield event


def check_whole(source: EventSource) -> None:
    """After its last event, a whole sim_telarray file has the histograms of the thrown showers."""
    if (
        isinstance(source, SimTelEventSource)
        and not source.max_events
        and not source.file_.histograms
    ):
        raise InputError(
            "It is damaged, incomplete or cut off: it ends before sim_telarray's histograms, so "
            "its header counts showers that it lacks. Copy or produce it again, or take a part of "
            "it on purpose with --EventSource.max_events."
        )


def _can_read(cls: type[EventSource], path: Path) -> bool:
    try:
        return bool(cls.is_compatible(path))
    except Exception:  # as in ctapipe: one plugin's failure must not hide the others
        return False


READER = SourceReader
