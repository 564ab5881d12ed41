"""Which row of a telescope's table belongs to which array event."""

import numpy as np

from ..errors import InputError

ID_COLUMNS = ("obs_id", "event_id")


def ids_of(rows: np.ndarray) -> np.ndarray:
    """The obs_id and event_id of each row, as an (n, 2) array."""
    ids = np.empty((len(rows), 2), np.uint64)
    ids[:, 0], ids[:, 1] = (rows[name] for name in ID_COLUMNS)
    return ids


def events_of_rows(
    event_ids: np.ndarray, triggered: np.ndarray, row_ids: np.ndarray, table: str
) -> np.ndarray:
    """For each row of a table, the row of the trigger table.

    The ids come from `ids_of`; ``triggered`` marks the telescope's events.
    Rows with a repeated id are paired in order.
    """
    expected = np.flatnonzero(triggered)
    if np.array_equal(event_ids[expected], row_ids):
        return expected

    ids, numbers = np.unique(np.concatenate([event_ids, row_ids]), axis=0, return_inverse=True)
    of_event, of_row = np.split(numbers.ravel(), [len(event_ids)])
    n_rows, n_events = (np.bincount(part, minlength=len(ids)) for part in (of_row, of_event))
    candidates = np.flatnonzero((triggered | (n_events[of_event] == 1)) & (n_rows[of_event] > 0))
    for number in np.flatnonzero(np.bincount(of_event[candidates], minlength=len(ids)) != n_rows):
        which = "obs_id {}, event_id {}".format(*ids[number])
        if n_events[number] == 0:
            raise truncated(f"{table} has an image for {which}, which the trigger table lacks")
        raise InputError(
            f"{table} has {n_rows[number]} image(s) for {which}, an id that the trigger table has "
            f"{n_events[number]} time(s), so images and events cannot be paired. Use the files "
            "from before the merge, or write this one with unique event ids."
        )
    events = np.empty(len(row_ids), np.int64)
    events[np.argsort(of_row, kind="stable")] = candidates[
        np.argsort(of_event[candidates], kind="stable")
    ]
    return events


def truncated(evidence: str) -> InputError:
    return InputError(
        f"The tables have unequal lengths, as after a killed job: {evidence}. "
        "Produce the file again."
    )
