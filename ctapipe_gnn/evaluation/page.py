"""A report as one self-contained HTML page."""

import base64
import io
from collections.abc import Iterator

import jinja2
import numpy as np
from astropy.table import Row

from .. import __version__
from ..core.files import PathLike, atomic_output
from . import mismatch, panels
from .classification import MIN_SHOWERS
from .plots import multiplicity_label
from .report import Report

_MISSING = "–"


def write_page(report: Report, path: PathLike) -> None:
    """Write the page of a report. It holds its plots, and loads nothing.

    Parameters
    ----------
    report : Report
        From `~ctapipe_gnn.evaluation.report.evaluate`.
    path : path
    """
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ctapipe_gnn", "resources/report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "images": _images,
        "number": _number,
        "with_error": _with_error,
        "passing": _passing,
        "quality": _quality,
    }
    page = templates.get_template("report.html").render(
        report=report,
        tables=report.tables,
        panels=panels,
        version=__version__,
        mismatch=mismatch,
        min_showers=MIN_SHOWERS,
        multiplicity_label=multiplicity_label,
    )
    with atomic_output(path) as partial:
        partial.write_text(page, encoding="utf-8", errors="replace")


def _images(drawn: panels.Panels) -> Iterator[tuple[str, str]]:
    for caption, ax in drawn:
        svg = io.BytesIO()
        ax.figure.figure.savefig(svg, format="svg")
        yield caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _number(value: float, spec: str = ",") -> str:
    return format(value, spec) if np.isfinite(value) else _MISSING


def _with_error(row: Row, column: str, spec: str = ".4f") -> str:
    return f"{_number(row[column], spec)} ± {_number(row[f'{column}_error'], '.4f')}"


def _passing(row: Row, efficiency: int) -> str:
    name = f"passing_{efficiency}"
    percent, error = 100 * row[name], 100 * row[f"{name}_error"]
    if np.isnan(percent):
        return _MISSING
    decimals = max(1, 1 - int(np.floor(np.log10(percent))))
    if row[f"{name}_is_limit"]:
        return f"< {percent:.{decimals}f} %"
    return f"{percent:.{decimals}f} ± {_number(error, f'.{decimals}f')} %"


def _quality(row: Row, efficiency: int) -> str:
    sign = "> " if row[f"passing_{efficiency}_is_limit"] else ""
    return sign + _number(row[f"quality_{efficiency}"], ".1f")
