"""Unpacking a zstd sim_telarray file on a second thread, which saves a tenth of its time."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from typing import Any

from ctapipe.io import EventSource, SimTelEventSource

from ..core.parallel import map_ahead

_BLOCK_BYTES = 4 * 2**20


class BlockStream:
    """Blocks of bytes, which end with an empty one, as a file that only seeks forward."""

    def __init__(self, blocks: Iterator[bytes], position: int):
        self._blocks, self._block, self._start, self._used = blocks, b"", position, 0

    def read(self, size: int) -> bytes:
        data = self._block[self._used : self._used + size]
        self._used += len(data)
        if len(data) == size:
            return data
        parts, missing = [data], size - len(data)
        while missing and (block := next(self._blocks, b"")):
            parts.append(block[:missing])
            self._start += len(self._block)
            self._block, self._used = block, len(parts[-1])
            missing -= self._used
        return b"".join(parts)

    def tell(self) -> int:
        return self._start + self._used

    def seek(self, offset: int, whence: int = 0) -> int:
        distance = offset if whence == 1 else offset - self._start - self._used
        if distance < 0 or whence == 2:
            raise OSError("Cannot seek backwards in a compressed file.")
        if distance:
            self.read(distance)
        return self._start + self._used


@contextmanager
def unpacking_ahead(source: EventSource) -> Iterator[None]:
    """For the events read meanwhile. Other sources and formats are left alone."""
    # eventio offers no way to pass it a stream. ctapipe reaches for the same private attributes.
    file: Any = type(source) is SimTelEventSource and getattr(source.file_, "_file", None)
    if not (file and file.zstd and file.next is None):
        yield
        return
    stream = file._filehandle
    with closing(map_ahead(stream.read, repeat(_BLOCK_BYTES), 1)) as blocks:
        file._filehandle = BlockStream(blocks, stream.tell())
        yield
