"""What a reader of one file layout must do. The readers are in `io.layouts`."""

from collections.abc import Generator, Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import tables
from ctapipe.containers import EventType
from ctapipe.instrument import SubarrayDescription
from traitlets.config import Config

from ..data.events import Events, blank_records
from ..data.layout import Layout
from ..errors import InputError

#: A chunk ends at about this many pixels, which bounds memory whatever the cameras.
CHUNK_PIXELS = 1_500_000
#: The event type of a pedestal of unstated kind, and in older files that of a sky pedestal.
_PEDESTAL = 2
#: ctapipe's truth columns, and the fields of `events.RECORD` with their units
TRUTH = {
    "shower_primary_id": ("primary_id", None),
    "energy": ("energy_tev", "TeV"),
    "alt": ("alt_deg", "deg"),
    "az": ("az_deg", "deg"),
    "h_first_int": ("h_first_int_m", "m"),
}

Columns = dict[str, np.ndarray]
#: The scores of consecutive events: by event and, for a mono model, by image.
Batches = Iterable[tuple[Columns, Columns | None]]


class Input(NamedTuple):
    """A file that is offered to the readers."""

    path: Path
    #: None if it is not HDF5
    hdf5: tables.File | None
    config: Config
    #: the `Reader.processing` of a model's training, for where ``config`` is silent
    processing: dict[str, Any]
    #: closes what a reader opens
    stack: ExitStack


class Copy(NamedTuple):
    """Where and how the content of an input is to be written, in ctapipe's layout."""

    path: Path
    with_images: bool
    n_threads: int


class Chunk(NamedTuple):
    events: Events
    #: (n_events, n_telescopes) for the file's whole subarray, in its order
    triggered: np.ndarray


Chunks = Generator[Chunk]


class Reader:
    """The events of one file."""

    #: readers are asked in rising order
    order: ClassVar[int] = 0

    path: Path
    subarray: SubarrayDescription
    #: None if unknown before the end
    n_events: int | None = None
    #: for raw data, their `calibrating.describe_processing`
    processing: dict[str, Any] | None = None
    #: the formats of DL2 that can be made from this layout
    output_formats: ClassVar[tuple[str, ...]] = ("ctapipe",)

    @classmethod
    def open(cls, given: Input) -> Reader | None:
        """A reader, or None if the file has another layout."""
        raise NotImplementedError

    def chunks(self, layout: Layout, chunk_size: int | None = None, n_threads: int = 1) -> Chunks:
        """All events in the file's order, with the images of the layout's telescopes.

        ``n_threads`` is what the whole job may use.
        """
        raise NotImplementedError

    def chunks_copied(self, layout: Layout, chunk_size: int | None, copy: Copy) -> Chunks:
        """The same as `chunks`; when they end, the copy is whole."""
        raise NotImplementedError

    def check_prefix_is_free(self, prefix: str) -> None:
        """Refuse a prefix under which the copy would have results already."""

    def written_anew(self, with_images: bool) -> str:
        """The group of the output that holds all which is not a byte-for-byte copy."""
        return "/"

    def write_own_dl2(self, path: Path, batches: Batches, prefix: str, meta: dict) -> None:
        """Write DL2 in the second of `output_formats`, if there is one."""
        raise NotImplementedError


def no_events(layout: Layout, subarray: SubarrayDescription) -> Chunk:
    """A chunk of no events."""
    silent, pixels = np.zeros((0, len(layout)), bool), np.zeros(0, np.float32)
    images = np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros((0, 2))
    events = Events(layout, blank_records(0), silent, *images, pixels, pixels)
    return Chunk(events, np.zeros((0, subarray.n_tels), bool))


def is_shower(event_type: Any) -> Any:
    """False for flat-field, pedestal and other calibration events."""
    return event_type > EventType.OTHER_CALIBRATION.value


def set_event_types(records: Any, event_type: Any) -> None:
    """Of one `events.RECORD`, or of many."""
    records["is_shower"] = is_shower(event_type)
    records["is_pedestal"] = (event_type == EventType.SKY_PEDESTAL.value) | (
        event_type == _PEDESTAL
    )


def no_images() -> InputError:
    return InputError(
        "It holds no camera images, and the networks need them. Produce it again with "
        "ctapipe-process --write-images, or with lstchain without --no-image."
    )
