"""The graph store: the selected events of each input file, on disk and ready for graphs.

Images are kept uncleaned, since augmentation comes before cleaning. A shard is one file: all
pixels as float16, then an ``.npz`` archive with the index, then the archive's offset.
"""

import io
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...core.files import atomic_output
from ...core.parallel import map_ahead
from ...data.events import RECORD, Events
from ...data.layout import Layout
from ...graphs.builder import GraphBuilder

FORMAT_VERSION = 1
#: Larger events are left out of training, where one would decide the memory of its batch.
MAX_TRAINING_NODES = 50_000

IMAGE = np.dtype(
    [
        ("telescope", "i2"),
        ("pointing", "f4", 2),
        ("size", "f4"),
        ("noise", "f4"),
        ("has_times", "?"),
        ("lacks_pixels", "?"),
    ]
)


@dataclass(frozen=True)
class Shard:
    """The index of one input file's selected events."""

    path: Path
    #: the input file, for messages
    name: str
    layout: Layout
    ignored: Layout
    records: np.ndarray
    n_images: np.ndarray
    #: `Events.silent`, eight telescopes a byte
    silent: np.ndarray
    images: np.ndarray


def write_shard(
    path: Path,
    batches: Iterable[Events],
    layouts: tuple[Layout, Layout],
    builder: GraphBuilder,
    n_threads: int = 0,
) -> None:
    """Store the selected events. ``layouts`` are the telescopes used and those ignored."""
    index: dict[str, list[np.ndarray]] = dict(
        records=[np.empty(0, RECORD)],
        n_images=[np.empty(0, np.int16)],
        silent=[np.packbits(np.empty((0, len(layouts[0])), bool), axis=1)],
        images=[np.empty(0, IMAGE)],
    )
    with atomic_output(path) as partial, partial.open("wb") as file:
        for events, images, pixels in map_ahead(
            lambda b: _selected(b, builder), batches, n_threads
        ):
            file.write(pixels)
            index["records"].append(events.records)
            index["n_images"].append(np.diff(events.image_ptr).astype(np.int16))
            index["silent"].append(np.packbits(events.silent, axis=1))
            index["images"].append(images)
        arrays = {name: np.concatenate(index.pop(name)) for name in list(index)}
        for name, layout in zip(("layout", "ignored"), layouts):
            values, geometry = layout.to_stored(name)
            arrays.update(geometry, **{name: np.array(json.dumps(values))})
        offset, archive = file.tell(), io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        file.writelines([archive.getbuffer(), offset.to_bytes(8, "little")])


def read_shard(path: Path, name: str) -> Shard:
    """Read a shard's index; the pixels stay on disk."""
    with path.open("rb") as file:
        end = file.seek(-8, io.SEEK_END)
        offset = file.seek(int.from_bytes(file.read(), "little"))
        arrays = np.load(io.BytesIO(file.read(end - offset)))
    layout, ignored = (
        Layout.from_stored(key, json.loads(str(arrays[key])), arrays)
        for key in ("layout", "ignored")
    )
    index = [arrays[key] for key in ("records", "n_images", "silent", "images")]
    return Shard(path, name, layout, ignored, *index)


def _selected(batch: Events, builder: GraphBuilder) -> tuple[Events, np.ndarray, bytes]:
    events, cleaned, selection = builder.inspect(batch)
    images = np.zeros(len(events.telescope), IMAGE)
    images["telescope"], images["pointing"] = events.telescope, events.pointing
    for name in ("size", "noise", "has_times", "lacks_pixels"):
        images[name] = getattr(cleaned, name)
    kept = selection.passed
    if kept.any():
        near = np.add.reduceat(cleaned.ring <= builder.settings.rings, events.images.ptr[:-1])
        kept = kept & (np.bincount(events.event_of_image, near, len(kept)) <= MAX_TRAINING_NODES)
    selected = events.take(np.flatnonzero(kept))
    return selected, images[kept[events.event_of_image]], _pack_pixels(selected)


def _pack_pixels(events: Events) -> bytes:
    """Charge and time of each pixel; times count from the image's brightest, to fit float16."""
    pixels, ptr = np.stack([events.charge, events.time], axis=1), events.images.ptr
    for start, stop in zip(ptr[:-1], ptr[1:]):
        charge, time = events.charge[start:stop], events.time[start:stop]
        reference = time[np.where(np.isnan(time), -np.inf, charge).argmax()]
        pixels[start:stop, 1] -= reference
    return pixels.clip(-65000, 65000, out=pixels).astype(np.float16).tobytes()
