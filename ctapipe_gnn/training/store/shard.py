"""The graph store: the selected events of each input file, on disk and ready for graphs.

Images are kept uncleaned, since augmentation comes before cleaning. A shard is one file: all
pixels as float16, then an ``.npz`` archive with the index, the archive's offset, and the
CRC-32 of all that.
"""

import io
import json
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...core.files import atomic_output
from ...core.parallel import map_ahead
from ...data.events import RECORD, Events
from ...data.layout import Layout
from ...graphs.builder import GraphBuilder, Inspected
from ...graphs.cleaning import Cleaning, clean
from ...graphs.selection import count_cuts
from ...nights.blanks import BLANKS, BlankCounter

FORMAT_VERSION = 2
_OFFSET_BYTES, _CRC_BYTES, _BLOCK_BYTES = 8, 4, 2**22
#: Larger events are left out of training, where one would decide the memory of its batch.
MAX_TRAINING_NODES = 50_000

IMAGE = np.dtype(
    [
        ("telescope", "i2"),
        ("pointing", "f4", 2),
        ("size", "f4"),
        # of the whole camera, whatever the model looks at
        ("noise", "f4"),
        ("pedestal", "f4"),
        ("blanks", BLANKS),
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
    #: `selection.count_cuts` of all the file's events
    cut_counts: np.ndarray
    #: the file's `Reader.processing`
    processing: dict[str, Any] | None


def write_shard(
    path: Path,
    batches: Iterable[Events],
    layouts: tuple[Layout, Layout],
    builder: GraphBuilder,
    n_threads: int = 0,
    processing: dict[str, Any] | None = None,
) -> None:
    """Store the selected events. ``layouts`` are the telescopes used and those ignored."""
    index: dict[str, list[np.ndarray]] = dict(
        records=[np.empty(0, RECORD)],
        n_images=[np.empty(0, np.int16)],
        silent=[np.packbits(np.empty((0, len(layouts[0])), bool), axis=1)],
        images=[np.empty(0, IMAGE)],
    )
    count_blanks, cut_counts = BlankCounter(layouts[0], builder), count_cuts(np.empty(0, int))
    prepared = map_ahead(lambda batch: _selected(batch, builder), batches, n_threads)
    with atomic_output(path) as partial, partial.open("wb") as file:
        crc = 0
        for inspected, kept, images, pixels in prepared:
            events, lit = inspected.events, inspected.images_of(kept)
            images["blanks"][lit] = count_blanks(inspected, lit)
            cut_counts += count_cuts(inspected.selection.failed_cut)
            file.write(pixels)
            crc = zlib.crc32(pixels, crc)
            index["records"].append(events.records[kept])
            index["n_images"].append(np.diff(events.image_ptr)[kept].astype(np.int16))
            index["silent"].append(np.packbits(events.silent[kept], axis=1))
            index["images"].append(images[kept[events.event_of_image]])
        arrays = {name: np.concatenate(index.pop(name)) for name in list(index)}
        arrays.update(cut_counts=cut_counts, processing=np.array(json.dumps(processing)))
        for name, layout in zip(("layout", "ignored"), layouts):
            values, geometry = layout.to_stored(name)
            arrays.update(geometry, **{name: np.array(json.dumps(values))})
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        archive.write(file.tell().to_bytes(_OFFSET_BYTES, "little"))
        crc = zlib.crc32(archive.getbuffer(), crc)
        file.writelines([archive.getbuffer(), crc.to_bytes(_CRC_BYTES, "little")])


def is_whole(path: Path) -> bool:
    """Whether the shard is there, and as it was written."""
    if not path.exists() or (n_bytes := path.stat().st_size - _CRC_BYTES) < _OFFSET_BYTES:
        return False
    with path.open("rb") as file:
        crc = 0
        for start in range(0, n_bytes, _BLOCK_BYTES):
            crc = zlib.crc32(file.read(min(_BLOCK_BYTES, n_bytes - start)), crc)
        return crc == int.from_bytes(file.read(), "little")


def read_shard(path: Path, name: str) -> Shard:
    """Read a shard's index; the pixels stay on disk."""
    with path.open("rb") as file:
        end = file.seek(-_OFFSET_BYTES - _CRC_BYTES, io.SEEK_END)
        offset = file.seek(int.from_bytes(file.read(_OFFSET_BYTES), "little"))
        arrays = np.load(io.BytesIO(file.read(end - offset)))
    layout, ignored = (
        Layout.from_stored(key, json.loads(str(arrays[key])), arrays)
        for key in ("layout", "ignored")
    )
    index = {key: arrays[key] for key in ("records", "n_images", "silent", "images", "cut_counts")}
    return Shard(
        path, name, layout, ignored, **index, processing=json.loads(str(arrays["processing"]))
    )


def _selected(
    batch: Events, builder: GraphBuilder
) -> tuple[Inspected, np.ndarray, np.ndarray, bytes]:
    """Also the mask of events to store, the index of all images, and the stored pixels."""
    events, cleaned, selection = inspected = builder.inspect(batch)
    whole = Cleaning(builder.cleaning.rings, whole_camera=True)
    sky = cleaned if builder.cleaning == whole else clean(events, whole)
    images = np.zeros(len(events.telescope), IMAGE)
    images["telescope"], images["pointing"] = events.telescope, events.pointing
    images["size"], images["noise"], images["pedestal"] = cleaned.size, sky.noise, sky.pedestal
    kept = selection.passed
    if kept.any():
        near = np.add.reduceat(cleaned.ring <= builder.settings.rings, events.images.ptr[:-1])
        kept = kept & (np.bincount(events.event_of_image, near, len(kept)) <= MAX_TRAINING_NODES)
    return inspected, kept, images, _pack_pixels(events.take(np.flatnonzero(kept)))


def _pack_pixels(events: Events) -> bytes:
    """Charge and time of each pixel; times count from the image's brightest, to fit float16."""
    pixels, ptr = np.stack([events.charge, events.time], axis=1), events.images.ptr
    for start, stop in zip(ptr[:-1], ptr[1:]):
        charge, time = events.charge[start:stop], events.time[start:stop]
        reference = time[np.where(np.isnan(time), -np.inf, charge).argmax()]
        pixels[start:stop, 1] -= reference
    return pixels.clip(-65000, 65000, out=pixels).astype(np.float16).tobytes()
