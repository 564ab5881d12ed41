"""Events come back from the graph store as they went in, whichever shards they are in."""

from pathlib import Path

import numpy as np
import pytest

from ctapipe_gnn.config.settings import GraphSettings
from ctapipe_gnn.core.ragged import pointers, spans
from ctapipe_gnn.data.events import shower_keys
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.training.store import disk_rows
from ctapipe_gnn.training.store.dataset import Dataset
from ctapipe_gnn.training.store.disk_rows import DiskRows
from ctapipe_gnn.training.store.shard import read_shard, write_shard


@pytest.fixture
def stored(gammas, protons, run):
    """A dataset of three different arrays, and each of its events as the reader gave it."""
    builder, shards, originals = BUILDERS["lattice"](False, GraphSettings()), [], []
    for path, tel_ids in ((run, [2, 4, 5]), (protons, [1, 2, 3, 4]), (gammas, [1, 3, 5])):
        with open_input(path) as reader:
            layouts = layouts_of(reader.subarray, tel_ids)
            [chunk] = reader.chunks(layouts[0], 1000)
        write_shard(Path(path.name), [chunk.events], layouts, builder)
        shards.append((read_shard(Path(path.name), path.name), path != protons))
        selected = np.flatnonzero(builder.inspect(chunk.events).selection.passed)
        originals += [chunk.events.take(np.array([number])) for number in selected]
    return Dataset(shards), originals


def test_events_in_any_order(stored, monkeypatch):
    data, originals = stored
    order = np.random.default_rng(0).integers(0, len(originals), 200)
    events, index = data.read(order)
    for place, number in enumerate(order):
        found, expected = events.take(np.array([place])), originals[number]
        assert found.records.tobytes() == expected.records.tobytes()
        assert index.is_signal[place] == (expected.records["primary_id"][0] == 0)
        for telescopes in (lambda e: e.telescope, lambda e: e.silent[0]):
            ids = [sorted(e.layout.tel_ids[telescopes(e)]) for e in (found, expected)]
            assert ids[0] == ids[1]
        np.testing.assert_allclose(found.charge, expected.charge, rtol=1e-3, atol=1e-4)

    monkeypatch.setattr(disk_rows, "_ROWS_PER_BLOCK", 37)
    keys = shower_keys(np.concatenate([each.records for each in originals]))
    assert np.array_equal(data.shower_keys(), keys)


def test_a_sample_has_both_classes(stored):
    data, originals = stored
    assert len(data.sample(10**6).records) == len(originals)
    sample = data.sample(20)
    assert np.bincount(sample.is_signal).tolist() == [20, 20]
    assert np.array_equal(sample.is_signal, sample.records["primary_id"] == 0)


@pytest.mark.parametrize("seed", range(5))
def test_rows_on_disk_equal_those_in_memory(seed):
    rng, on_disk = np.random.default_rng(seed), DiskRows(np.dtype("i2"), Path())
    values = rng.integers(-999, 999, 300).astype("i2")
    for part in np.split(values, [0, 17, 200]):
        on_disk.append(part)
    counts = rng.integers(0, 4, 50)
    starts = np.where(rng.random(50) < 0.7, pointers(counts)[:-1], rng.integers(0, 290, 50))
    assert np.array_equal(on_disk.spans(starts, counts), values[spans(starts, counts)])
    assert not list(Path().iterdir())
