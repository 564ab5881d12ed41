"""Everything that, with the data, decides a model."""

from dataclasses import dataclass, field
from typing import Any

from ..config.settings import AugmentationSettings, GraphSettings, Settings, TrainingSettings
from ..graphs.builder import GraphBuilder
from ..graphs.styles import BUILDERS
from ..networks import network_class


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

    @property
    def builder(self) -> GraphBuilder:
        return BUILDERS[network_class(self.architecture).graph_style](self.mono, self.graphs)

    def describe(self) -> dict[str, Any]:
        """As JSON values."""
        return {k: v.values() if isinstance(v, Settings) else v for k, v in vars(self).items()}
