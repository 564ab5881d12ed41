"""Choosing the events on which all reconstructors are judged, and saying how."""

from collections.abc import Mapping, Sequence

import numpy as np
from astropy.table import Table

from ..errors import InputError
from .events import prefixes_with
from .options import Options


def choose_classifiers(samples: Sequence[Table], options: Options, notes: list[str]) -> list[str]:
    """The classifiers that all files hold and that scored events of each sample."""
    usable = [
        prefix
        for prefix in prefixes_with("gammaness", *samples)
        if all(np.isfinite(events[f"gammaness/{prefix}"]).any() for events in samples)
    ]
    reason = "is missing from some files, or scored no event of one class"
    for prefix in [*options.prefixes, *filter(None, [options.events_of])]:
        if prefix not in usable:
            raise InputError(f"The classifier '{prefix}' {reason}. Choose from: {usable}.")
    if options.prefixes:
        return list(dict.fromkeys([*options.prefixes, *filter(None, [options.events_of])]))
    found = {name for events in samples for name in events.colnames}
    for prefix in sorted(n.partition("/")[2] for n in found if n.startswith("gammaness/")):
        if prefix not in usable:
            notes.append(f"The classifier {prefix} {reason}; it is left out.")
    return usable


def leave_out_trained(
    events: Table, role: str, classifiers: Sequence[str], notes: list[str]
) -> Table:
    """The events whose showers none of the reported models has seen."""
    reported = {*classifiers, *prefixes_with("energy", events), *prefixes_with("alt", events)}
    flags = [f"trained_on/{p}" for p in sorted(reported) if f"trained_on/{p}" in events.colnames]
    trained = np.zeros(len(events), dtype=bool)
    for name in flags:
        trained |= events[name]
    # A reuse in a file that lost the column is known by its shower.
    trained = np.isin(events["shower"], events["shower"][trained])
    models = ", ".join(name.partition("/")[2] for name in flags if events[name].any())
    if trained.all():
        raise InputError(
            f"All {len(events)} {role} events were used to train or validate {models}. "
            "Apply the model to other runs, and evaluate those."
        )
    if trained.any():
        notes.append(
            f"{trained.sum():,} of {len(events):,} {role} events were used to train or validate "
            f"{models}. They are left out of all figures."
        )
    return events[~trained]


def same_events(events: Table, role: str, classifiers: Sequence[str], options: Options) -> Table:
    """The events that all classifiers scored, or those that ``options.events_of`` scored."""
    deciding = [options.events_of] if options.events_of else classifiers
    scored = np.all([np.isfinite(events[f"gammaness/{p}"]) for p in deciding], axis=0)
    if not scored.any():
        raise InputError(
            f"No {role} event that is left has a score from all of {', '.join(deciding)}. "
            "Choose fewer with --prefix, or the events of one with --events-of."
        )
    return events[scored]


def count_events(
    read: Mapping[str, Table],
    unseen: Mapping[str, Table],
    compared: Mapping[str, Table],
    classifiers: Sequence[str],
) -> Table:
    """For each role and classifier: the events read, left out, unscored and compared."""
    return Table(
        [
            {
                "role": role,
                "prefix": prefix,
                "events": len(read[role]),
                "trained_on": len(read[role]) - len(events),
                "unscored": np.isnan(events[f"gammaness/{prefix}"]).sum(),
                "compared": len(compared[role]),
                "showers": len(np.unique(compared[role]["shower"])),
            }
            for role, events in unseen.items()
            for prefix in classifiers
        ]
    )


def best_column(quantity: str, samples: Sequence[Table], first: Sequence[str] = ()) -> str | None:
    """The column of a quantity that is valid for most events; ``first`` wins a draw."""
    valid = {
        prefix: [np.count_nonzero(events[f"{quantity}/{prefix}"] > 0) for events in samples]
        for prefix in prefixes_with(quantity, *samples)
    }
    ranked = [(sum(n), prefix in first, prefix) for prefix, n in valid.items() if all(n)]
    return f"{quantity}/{max(ranked, key=lambda rank: rank[:2])[2]}" if ranked else None


def origin(column: str) -> str:
    """Where a column comes from, for a sentence."""
    return column.partition("/")[2] or "the DL1 parameters"


def selections(
    samples: Sequence[Table], column: str | None, options: Options
) -> dict[str, list[Table]]:
    """The samples as they are and, if a column of local distances leaves events, preselected."""
    result = {"all": list(samples)}
    if column:
        passed = [events[events[column] <= options.max_local_distance_m] for events in samples]
        if all(map(len, passed)):
            result["preselected"] = passed
    return result
