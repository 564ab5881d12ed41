import base64
import json
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from astropy.table import Table
from ctapipe.core import ToolConfigurationError, run_tool
from evaluation_files import DL2, made_up, without, write
from matplotlib.figure import Figure

from ctapipe_gnn.evaluation import metrics, plots
from ctapipe_gnn.evaluation.options import Options
from ctapipe_gnn.evaluation.report import evaluate, write_numbers
from ctapipe_gnn.tools.evaluate import EvaluateGNN

ODD_PREFIX = "<b>$\\x$&"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, paths = tmp_path_factory.mktemp("dl2"), []
    for name, primary in [("gämma <i>.h5", 0), ("proton.h5", 101)]:
        content = made_up(primary)
        table = content.pop(f"{DL2}/particle_type/BDT")
        for column in ("prediction", "is_valid"):
            table.rename_column(f"BDT_{column}", f"{ODD_PREFIX}_{column}")
        content[f"{DL2}/particle_type/{ODD_PREFIX}"] = table
        if primary:
            content[f"{DL2}/classification/GNN"]["GNN_prediction"] *= 0.7
        paths.append(write(folder / name, content))
    return paths


def run(tmp_path, *arguments):
    return run_tool(EvaluateGNN(), [str(each) for each in arguments], cwd=tmp_path, raises=True)


def test_the_tool_writes_a_self_contained_page(files, tmp_path):
    output, data = tmp_path / "report.html", made_up(101, seed=1)
    data[f"{DL2}/classification/GNN"]["GNN_noise"] *= 1.4
    observed = write(tmp_path / "run.h5", without(data, "simulation"))
    roles = "--signal", files[0], "--background", files[1], "--observed", observed
    assert run(tmp_path, *roles, "-o", output, "--weighted") == 0

    page, numbers = Page(output), json.loads((tmp_path / "report.json").read_text())
    assert numbers["options"]["samples"] == 1000
    totals = [row for row in numbers["classifiers"] if row["subset"] == "total"]
    assert len(totals) == 4
    for row in totals:
        assert f"{row['auroc']:.4f} ± {row['auroc_error']:.4f}" in page.text
    assert f"< {100 * totals[1]['passing_50']:.2f} %" in page.text
    for caption in ["ROC curves above 1 TeV", "Angular resolution", "differ from the simulated"]:
        assert caption in page.text

    assert ODD_PREFIX in page.text
    assert files[0].name in page.text
    assert not page.tags & {"b", "i", "script", "link"}
    images = [link for link in page.links if not link.startswith("#")]
    assert len(images) > 25
    for image in images:
        svg = base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"), validate=True)
        assert ElementTree.fromstring(svg).tag.endswith("svg")


@pytest.mark.parametrize("dropped", [("GNN", "energy", "geometry"), ("classification", "particle")])
def test_a_page_of_few_parts(tmp_path, dropped):
    for role, primary in [("signal", 0), ("background", 101)]:
        write(tmp_path / f"{role}.h5", without(made_up(primary, n=12), *dropped))
    run(tmp_path, "--signal", "signal.h5", "--background", "background.h5", "-o", "few.html")
    text = Page(tmp_path / "few.html").text
    assert ("AUROC" in text) == ("GNN" in dropped)
    assert ("Gammas compared" in text) == ("GNN" not in dropped)


def test_ecsv_holds_every_table(files, tmp_path):
    report = evaluate(*files, options=Options(samples=10))
    write_numbers(report, tmp_path / "numbers.ecsv")
    stacked = Table.read(tmp_path / "numbers.ecsv")
    assert stacked.meta["notes"] == report.notes
    for name, table in report.tables.items():
        for column in table.colnames:
            np.testing.assert_array_equal(stacked[stacked["table"] == name][column], table[column])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--output"),
        (["-o", "old.html"], "--overwrite"),
        (["-o", "new.json"], ".html file"),
        (["-o", "new.html", "--numbers", "new.csv"], ".ecsv"),
        (["-o", "new.html", "--background", "absent*.h5"], "No input file"),
    ],
)
def test_bad_options_are_refused(files, tmp_path, arguments, message):
    (tmp_path / "old.html").write_text("kept")
    with pytest.raises(ToolConfigurationError, match=message):
        run(tmp_path, "--signal", files[0], *arguments)
    assert (tmp_path / "old.html").read_text() == "kept"


def test_the_tool_starts_without_the_heavy_libraries():
    code = (
        "import sys, ctapipe_gnn.tools.evaluate;"
        "assert not {'torch', 'pyirf', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_roc_plot_is_logarithmic_and_keeps_names():
    curve = metrics.roc_curve([0.9, 0.8, 0.3], [0.5, 0.1])
    ax = plots.plot_roc({"_a": curve}, Figure().subplots())
    assert ax.get_yscale() == "log"
    assert ax.get_legend().get_texts()[0].get_text() == "_a, AUROC 0.8333"
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [np.nan, np.nan, 0.5, 0.5, 1])


def test_distributions_are_weighted_shares():
    samples, weights = {"a": [0.1, 0.9, np.nan]}, {"a": [1, 3, 5]}
    ax = plots.plot_distributions(samples, [0, 0.5, 1], weights, Figure().subplots())
    np.testing.assert_allclose(ax.patches[0].get_data().values, [0.25, 0.75])
