"""What the two readers have in common."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ctapipe.containers import EventType
from ctapipe.instrument import SubarrayDescription

from ..data.events import Events, blank_records
from ..data.layout import Layout
from ..errors import InputError

#: A chunk ends at about this many pixels, which bounds memory whatever the cameras.
CHUNK_PIXELS = 1_500_000
#: ctapipe's truth columns, and the fields of `events.RECORD` with their units
TRUTH = {
    "shower_primary_id": ("primary_id", None),
    "energy": ("energy_tev", "TeV"),
    "alt": ("alt_deg", "deg"),
    "az": ("az_deg", "deg"),
    "h_first_int": ("h_first_int_m", "m"),
}


class Chunk(NamedTuple):
    events: Events
    #: (n_events, n_telescopes) for the file's whole subarray, in its order
    triggered: np.ndarray


class Reader:
    """The events of one file."""

    path: Path
    subarray: SubarrayDescription
    #: None if unknown before the end
    n_events: int | None = None

    def chunks(self, layout: Layout, chunk_size: int | None = None) -> Iterator[Chunk]:
        """All events in the file's order, with the images of the layout's telescopes."""
        raise NotImplementedError

    def reading_ahead(self) -> AbstractContextManager[None]:
        """Lets one pass over the chunks use a second thread."""
        return nullcontext()


def no_events(layout: Layout, subarray: SubarrayDescription) -> Chunk:
    """A chunk of no events."""
    silent, pixels = np.zeros((0, len(layout)), bool), np.zeros(0, np.float32)
    images = np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros((0, 2))
    events = Events(layout, blank_records(0), silent, *images, pixels, pixels)
    return Chunk(events, np.zeros((0, subarray.n_tels), bool))


def is_shower(event_type: Any) -> Any:
    """False for flat-field, pedestal and other calibration events."""
    return event_type > EventType.OTHER_CALIBRATION.value


def no_images() -> InputError:
    return InputError(
        "It holds no camera images, and the networks need them. Produce it again with "
        "ctapipe-process --write-images."
    )


def no_focal_length() -> InputError:
    return InputError(
        "It has no effective focal length. Use the nominal one with "
        "--EventSource.focal_length_choice=EQUIVALENT "
        "(in Python: focal_length_choice='EQUIVALENT')."
    )


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name before every `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"'{path}': {error}") from error


@contextmanager
def reading() -> Iterator[None]:
    """Whatever ctapipe, eventio or HDF5 raise about a file is a fault of that file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if "focal_length_choice" in str(error):
            raise no_focal_length() from error
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise InputError(
            f"It is damaged, incomplete or not an event file ({cause}). Copy or produce it again."
        ) from error
