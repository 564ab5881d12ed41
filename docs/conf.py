"""Sphinx configuration. The tables of options and features are written from the package itself."""

from pathlib import Path

from ctapipe_gnn import __version__
from ctapipe_gnn.config.settings import SECTIONS, TelescopeCuts
from ctapipe_gnn.graphs import features
from ctapipe_gnn.reconstructor import GNNReconstructor
from ctapipe_gnn.tools.apply import ApplyGNNTool
from ctapipe_gnn.tools.demo import DemoTool
from ctapipe_gnn.tools.dl3 import GNNDL3Tool
from ctapipe_gnn.tools.evaluate import EvaluateGNN
from ctapipe_gnn.tools.export import ExportGNNTool
from ctapipe_gnn.tools.info import GNNInfoTool
from ctapipe_gnn.tools.match import MatchGNNTool
from ctapipe_gnn.tools.train import TrainGNNTool
from ctapipe_gnn.trainer import GNNTrainer

project, release = "ctapipe_gnn", __version__
extensions = ["sphinx.ext.autodoc", "myst_parser", "numpydoc"]
exclude_patterns = ["_build", "_options.md", "_features.md"]
myst_heading_anchors = 3
numpydoc_show_class_members = False
autodoc_typehints = "none"
default_role = "code"

TOOLS = [TrainGNNTool, ApplyGNNTool, MatchGNNTool, EvaluateGNN, GNNDL3Tool]
TOOLS += [GNNInfoTool, ExportGNNTool, DemoTool]
COMPONENTS = [GNNTrainer, TelescopeCuts, *SECTIONS, GNNReconstructor]


def option_table(cls):
    short = {
        target: name[-1] if isinstance(name, tuple) else name
        for tool in TOOLS
        for name, target in tool.aliases.items()
    }
    title = f"{cls.__name__} (`{cls.name}`)" if cls in TOOLS else cls.__name__
    lines = [f"## {title}", "", "| Option | Short | Default | Meaning |", "|---|---|---|---|"]
    for name, trait in cls.class_own_traits(config=True).items():
        alias = short.get(f"{cls.__name__}.{name}")
        default = trait.default()
        cells = [
            f"`{name}`",
            f"`--{alias}`" if alias else "",
            "" if default is None else f"`{default!r}`",
            " ".join(trait.help.split()),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


Path(__file__).with_name("_options.md").write_text(
    "\n\n".join(map(option_table, [TOOLS[0], *COMPONENTS, *TOOLS[1:]])) + "\n"
)


def feature_table(title, rows):
    lines = [f"## {title}", "", "| Name | Unit | Meaning |", "|---|---|---|"]
    for name, unit, meaning, is_default in rows:
        lines.append(
            f"| `{name}` | {unit} | {meaning}{'' if is_default else ' (older models only)'} |"
        )
    return "\n".join(lines)


FEATURES = {
    "Of a node": features.NODE_FEATURES,
    "Of an image": features.IMAGE_FEATURES,
    "Of a pair of images": features.PAIR_FEATURES,
    "Of a node of the published graphs": features.PUBLISHED_FEATURES,
}
Path(__file__).with_name("_features.md").write_text(
    "\n\n".join(feature_table(*each) for each in FEATURES.items()) + "\n"
)
