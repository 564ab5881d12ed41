"""Long files made from short ones, by repeating their events."""

import shutil

import eventio
import tables
import zstandard

_ARRAY_EVENT, _HISTOGRAMS = 2010, 100
#: the array event, and the shower, event, photons and sums that sim_telarray writes for it
_OF_EVENTS = (_ARRAY_EVENT, 2020, 2021, 1204, 2026)


def repeat_dl1(source, path, times):
    """The file's events ``times`` over, without the true images."""
    shutil.copyfile(source, path)
    with tables.open_file(path, "a") as file:
        file.remove_node("/simulation/event/telescope", recursive=True)
        for table in file.walk_nodes("/", "Table"):
            if "event_id" in table.colnames:
                rows = table[:]
                for _ in range(times - 1):
                    table.append(rows)
    return path


def repeat_simtel(source, path, n_events):
    """A zstd file of ``n_events`` or more. Returns how many it has."""
    parts, n_found = {"head": [], "events": [], "end": []}, 0
    with eventio.EventIOFile(source) as file, eventio.EventIOFile(source) as same_bytes:
        for block in file:
            kind = block.header.type
            n_found += kind == _ARRAY_EVENT
            part = "events" if kind in _OF_EVENTS else "end" if kind == _HISTOGRAMS else "head"
            parts[part].append(same_bytes.read(block.header.total_size))
    times = -(-n_events // n_found)
    with open(path, "wb") as file:
        # A frame for each repeat, or the compressor would notice them and unpacking be too easy.
        for name, count in (("head", 1), ("events", times), ("end", 1)):
            file.write(zstandard.compress(b"".join(parts[name])) * count)
    return times * n_found
