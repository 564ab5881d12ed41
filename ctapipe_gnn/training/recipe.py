"""Everything that, with the data, decides a model."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..config.settings import AugmentationSettings, GraphSettings, Settings, TrainingSettings
from ..graphs.builder import GraphBuilder
from ..graphs.styles import BUILDERS
from ..model import Model
from ..networks import network_class
from ..nights.night_file import Night


@dataclass(frozen=True)
class Recipe:
    architecture: str = "showernet"
    options: dict[str, Any] = field(default_factory=dict)
    tasks: tuple[str, ...] = ("particle_type",)
    mono: bool = False
    graphs: GraphSettings = field(default_factory=GraphSettings)
    augmentation: AugmentationSettings = field(default_factory=AugmentationSettings)
    training: TrainingSettings = field(default_factory=TrainingSettings)
    #: train although the classes differ in more than their showers
    allow_mismatch: bool = False
    #: for a model that is only a start for other trainings, and needs to know nothing of nights
    start_only: bool = False
    #: the model to start from, and the night to train for
    parent: Model | None = None
    night: Night | None = None

    @property
    def builder(self) -> GraphBuilder:
        if self.parent is not None:  # its weights are for its features and their scale
            return replace(self.parent.builder, mono=self.mono, settings=self.graphs)
        return BUILDERS[network_class(self.architecture).graph_style](self.mono, self.graphs)

    def describe(self) -> dict[str, Any]:
        """As JSON values."""
        values = {k: v.values() if isinstance(v, Settings) else v for k, v in vars(self).items()}
        return {k: v.checksum if isinstance(v, Model | Night) else v for k, v in values.items()}
