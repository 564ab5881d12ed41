"""From DL2 files to the numbers of a report."""

import json
import warnings
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from astropy.table import Table, vstack

from .. import __version__
from ..core.files import Files, PathLike, atomic_output, find_files
from ..errors import InputError, MismatchWarning
from . import classification, mismatch, nights, sample
from .events import check_one_model, prefixes_with, read_events
from .options import Options
from .resolution import migration_figures, resolution_figures
from .weights import spectral_weights


@dataclass
class Report:
    """The result of `evaluate`."""

    options: Options
    files: dict[str, list[Path]]
    """The inputs, by role."""
    notes: list[str] = field(default_factory=list)
    """What was chosen, and what was left out."""
    tables: dict[str, Table] = field(default_factory=dict)
    """The numbers. A part that the files do not allow has no table."""
    classifiers: list[str] = field(default_factory=list)
    selected: dict[str, list[Table]] = field(default_factory=dict)
    """For each selection, the signal and the background events that the classifiers share."""
    axis: classification.Axis | None = None
    class_columns: list[str] = field(default_factory=list)
    """The columns in which the two classes should look alike."""
    comparisons: list[mismatch.Comparison] = field(default_factory=list)
    """Simulation against data."""
    cameras: list[nights.Camera] = field(default_factory=list)
    """The same for the state of each observed run's cameras."""

    @property
    def differences(self) -> list[str]:
        """The quantities in which the observed runs differ from the simulation."""
        tables = [self.tables[name] for name in ("cameras", "observed") if name in self.tables]
        return list(dict.fromkeys(n for t in tables for n in t["quantity"][t["mismatch"]].tolist()))


def evaluate(
    signal: Files, background: Files = (), observed: Files = (), options: Options | None = None
) -> Report:
    """Judge every classifier, energy and direction in some DL2 files.

    Parameters
    ----------
    signal, background : path, folder or pattern, or several
        Simulated gammas and background. Without background, only the resolutions are computed.
    observed : path, folder or pattern, or several, optional
        Runs to compare with the simulated protons.
    options : Options, optional

    Returns
    -------
    Report
        For `~ctapipe_gnn.evaluation.page.write_page` and `write_numbers`.

    Warns
    -----
    MismatchWarning
        If the observed runs differ from the simulation.
    """
    options = options or Options()
    given = {"signal": signal, "background": background, "observed": observed}
    files = {role: paths for role, each in given.items() if (paths := find_files(each))}
    if "signal" not in files or ("observed" in files and "background" not in files):
        raise InputError("Give --signal files, and --background to compare --observed runs with.")
    if options.model is not None:
        from ..scoring import as_model

        as_model(options.model)  # a bad one is refused at once, whether it is needed or not
    report = Report(options, files)
    read = {role: read_events(paths, role, options) for role, paths in files.items()}
    check_one_model(*read.values())
    seen = read.pop("observed", None)
    if "background" in read:
        report.classifiers = sample.choose_classifiers(list(read.values()), options, report.notes)
    else:
        report.notes.append("Without background files, the classifiers are not judged.")
    unseen = {}
    for role, events in read.items():
        events["weight"] = spectral_weights(events, files[role]) if options.weighted else 1.0
        unseen[role] = sample.leave_out_trained(events, role, report.classifiers, report.notes)
    distance = _local_distance(report, list(unseen.values()))

    if report.classifiers:
        _judge_classifiers(report, read, unseen, distance)
    gammas = sample.selections([unseen["signal"]], distance, options)
    for quantity in ("energy", "direction"):
        if len(table := resolution_figures(gammas, quantity, options, report.notes)):
            report.tables[quantity] = table
    if "energy" in report.tables:
        report.tables["migration"] = migration_figures(unseen["signal"], options)
    if seen is not None:
        _compare_with_data(report, mismatch.protons_of(unseen["background"]), seen)
    if not report.tables:
        raise InputError(
            "The files have nothing to judge: that needs a classifier in all --signal and "
            "--background files, or an energy or direction in the signal files. Run "
            f"ctapipe-apply-gnn or ctapipe-apply-models on them. {' '.join(report.notes)}"
        )
    return report


def write_numbers(report: Report, path: PathLike) -> None:
    """Write the tables of a report: as one ECSV table if the name ends in ``.ecsv``, else as JSON.

    In JSON, a number that is not finite is ``null``. In ECSV, the column ``table`` tells the
    tables apart.
    """
    meta = {
        "version": __version__,
        "files": report.files,
        "options": asdict(report.options),
        "binned_by": report.axis and report.axis._asdict(),
        "notes": report.notes,
    }
    meta = json.loads(json.dumps(meta, default=str))
    with atomic_output(path) as partial:
        if Path(path).suffix == ".ecsv":
            parts = [
                Table({"table": [name] * len(t), **t.columns}) for name, t in report.tables.items()
            ]
            Table(vstack(parts), meta=meta).write(partial, format="ascii.ecsv")
        else:
            tables = {name: _records(table) for name, table in report.tables.items()}
            partial.write_text(json.dumps({**meta, **tables}, indent=1), encoding="utf-8")


def _records(table: Table) -> list[dict[str, Any]]:
    return [
        {
            name: None if isinstance(value, float) and not np.isfinite(value) else value
            for name, value in zip(table.colnames, row)
        }
        for row in table.as_array().tolist()
    ]


def _local_distance(report: Report, samples: list[Table]) -> str | None:
    column = sample.best_column("local_distance", samples, report.classifiers)
    if column is None:
        report.notes.append(
            "The preselection is left out: the files have neither a GNN's local distances nor "
            "DL1 parameters."
        )
    else:
        report.notes.append(
            f"Preselected events have enough images within {report.options.max_local_distance_m:g}"
            f" m of the camera centre, according to {sample.origin(column)}."
        )
    return column


def _judge_classifiers(
    report: Report, read: dict[str, Table], unseen: dict[str, Table], distance: str | None
) -> None:
    options, classifiers, notes = report.options, report.classifiers, report.notes
    compared = {r: sample.same_events(e, r, classifiers, options) for r, e in unseen.items()}
    samples = list(compared.values())
    if unknown := sorted(set(classifiers) - set(prefixes_with("trained_on", *samples))):
        notes.append(
            f"The files do not say which events trained {', '.join(unknown)}. "
            "Make sure that they are not among these."
        )
    report.selected = sample.selections(samples, distance, options)
    if distance and "preselected" not in report.selected:
        notes.append("The preselection leaves no event of one class; it is left out.")
    report.axis = axis = classification.choose_axis(samples, classifiers, options, notes)
    columns = [sample.best_column("size", samples, classifiers), axis and axis.column]
    report.class_columns = list(dict.fromkeys(column for column in columns if column))
    report.tables["events"] = sample.count_events(read, unseen, compared, classifiers)
    report.tables["classifiers"] = classification.classifier_figures(
        report.selected, classifiers, axis, options
    )
    report.tables["cuts"] = classification.cut_figures(report.selected, classifiers)
    if report.class_columns:
        report.tables["classes"] = classification.class_similarity(samples, report.class_columns)


def _compare_with_data(report: Report, protons: Table, observed: Table) -> None:
    protons, pointing = mismatch.at_same_pointing(protons, observed, report.notes)
    simulated = [report.files["background"][index] for index in np.unique(protons["file"])]
    runs = [report.files["observed"][index] for index in np.unique(observed["file"])]
    report.cameras = nights.compare_cameras(simulated, runs, report.classifiers)
    # Where no model has measured the cameras, the images' features tell at least that they differ.
    nodes = (
        []
        if report.cameras
        else mismatch.compare_nodes(simulated, runs, report.options, report.notes)
    )
    events = mismatch.compare_events(protons, observed, report.classifiers, report.notes)
    # Both can give the noise; the DL2 column covers more events.
    names = {comparison.name for comparison in events}
    report.comparisons = pointing + events + [each for each in nodes if each.name not in names]
    for name, source in [("noise", "images"), ("size", "DL1 parameters")]:
        if name not in {comparison.name for comparison in report.comparisons}:
            report.notes.append(
                f"The observed {name} is left out: both samples need a GNN's columns or {source}."
            )
    if report.comparisons:
        report.tables["observed"] = Table([each.figures() for each in report.comparisons])
    if report.cameras:
        report.tables["cameras"] = nights.camera_figures(report.cameras)
    if report.differences:
        differing = ", ".join(report.differences)
        message = f"The observed runs differ from the simulated protons in: {differing}."
        warnings.warn(message, MismatchWarning, stacklevel=3)
