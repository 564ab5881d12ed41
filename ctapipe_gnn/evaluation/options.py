"""The choices behind a report."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..core.files import PathLike


@dataclass(frozen=True)
class Options:
    """The choices behind a report; `ctapipe-evaluate-gnn` has an option for each."""

    prefixes: Sequence[str] = ()
    """The classifiers to compare; by default every one that all files hold."""
    events_of: str | None = None
    """Use the events that this classifier scored, not those that all of them scored."""
    energy_prefix: str | None = None
    """The energy to bin by; by default the one that most events have."""
    weighted: bool = False
    """Weight gammas to the Crab spectrum and the background to cosmic rays."""
    max_local_distance_m: float = 0.525
    """The preselection: the largest distance of an image from the camera centre."""
    band_edge_tev: float = 1.0
    """Where the low and the high energy band meet."""
    bins_per_decade: int = 4
    """Bins of energy or size."""
    samples: int = 1000
    """Bootstrap samples."""
    seed: int = 0
    """The seed of the bootstrap."""
    min_size_pe: float = 60.0
    """With DL1 parameters in place of a GNN's columns: the size cut of an image."""
    min_images: int = 2
    """With DL1 parameters in place of a GNN's columns: the images that preselection needs."""
    tel_ids: Sequence[int] = ()
    """With DL1 parameters in place of a GNN's columns: the telescopes that count; default all."""
    model: PathLike | None = None
    """The model whose graph settings give the node features; by default the standard ones."""
    max_graph_events: int = 2000
    """Events of the simulation, and of the observation, whose node features are compared."""
