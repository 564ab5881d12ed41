import io

import numpy as np
import pytest
from ctapipe.io import EventSource

from ctapipe_gnn.io import read_ahead
from ctapipe_gnn.io.read_ahead import BlockStream, unpacking_ahead


@pytest.mark.parametrize("seed", range(5))
def test_blocks_read_like_a_file(seed):
    rng = np.random.default_rng(seed)
    data = rng.bytes(3000)
    ends = [100, *np.unique(rng.integers(101, 3000, 60)), 3000, 3000]
    stream = BlockStream((data[a:b] for a, b in zip(ends, ends[1:])), 100)
    file = io.BytesIO(data)
    file.seek(100)
    while file.tell() < 2700:
        size, skip = rng.integers(0, 100, 2).tolist()
        assert stream.read(size) == file.read(size)
        assert stream.seek(skip, 1) == file.seek(skip, 1)
        assert stream.seek(stream.tell() + size // 2) == file.seek(size // 2, 1)
    assert stream.read(5000) == file.read()
    assert stream.read(1) == b""
    with pytest.raises(OSError, match="backwards"):
        stream.seek(0)


def test_events_are_those_that_ctapipe_reads(real_files, monkeypatch):
    monkeypatch.setattr(read_ahead, "_BLOCK_BYTES", 10_001)
    path = real_files / "proton_north_alpha_run1.simtel.zst"
    with EventSource(path) as plain, EventSource(path) as helped, unpacking_ahead(helped):
        assert isinstance(helped.file_._file._filehandle, BlockStream)
        for expected, found in zip(plain, helped, strict=True):
            assert found.index.event_id == expected.index.event_id
            for tel_id, camera in expected.r1.tel.items():
                assert np.array_equal(found.r1.tel[tel_id].waveform, camera.waveform)
