"""Every setting, once. `ctapipe_gnn.components` offers each class as a ctapipe Component."""

from dataclasses import dataclass, field, fields
from typing import Any

from ..errors import InputError

PRECISIONS = ("float32", "bfloat16")
TASKS = ("particle_type", "energy", "direction")


def _setting(default: Any, help: str, low: Any = None, high: Any = None, choices: Any = ()) -> Any:
    return field(default=default, metadata=dict(help=help, low=low, high=high, choices=choices))


@dataclass(frozen=True)
class Settings:
    """Checks each value against the range or the choices of its field."""

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, rule = getattr(self, entry.name), entry.metadata
            if rule["choices"] and value not in rule["choices"]:
                raise InputError(f"{entry.name} is {value!r}; choose from {rule['choices']}.")
            if rule["low"] is not None and not rule["low"] <= value <= rule["high"]:
                raise InputError(
                    f"{entry.name} is {value}; it must be from {rule['low']} to {rule['high']}."
                )


@dataclass(frozen=True)
class GraphSettings(Settings):
    """How images become graphs, and which events are scored."""

    rings: int = _setting(6, "Rings of neighbours added to the tailcuts mask.", 0, 50)
    min_images: int = _setting(2, "Images that a stereo event needs after the cuts.", 1, 1000)
    k: int = _setting(6, "Nearest nodes that send an edge (published graphs).", 1, 32)
    fixed_graph: bool = _setting(False, "Make every pixel a node (published graphs).")
    node_threshold: float = _setting(
        1.6, "Least charge of a node in the rings, in units of the image's noise.", 0, 100
    )
    faint_light: bool = _setting(
        True, "Use the camera beyond the rings. Turn off for images after data volume reduction."
    )
    faint_threshold: float = _setting(
        4.5, "The same beyond the rings, with the charge of neighbours of like time.", 0, 100
    )
    use_times: bool = _setting(True, "Use peak times, if the training files have them.")
    stereo_frame: bool = _setting(True, "Tell each pixel where it lies in the stereo geometry.")
    silent_telescopes: bool = _setting(True, "Tell each image where telescopes stayed silent.")


@dataclass(frozen=True)
class AugmentationSettings(Settings):
    """Changes to the training images, made before they are cleaned."""

    share: float = _setting(0.6, "Share of events that each change of conditions meets.", 0, 1)
    max_noise_factor: float = _setting(4.0, "Largest factor on the noise variance.", 1, 100)
    min_efficiency: float = _setting(0.7, "Least share of the shower's light kept.", 0.1, 1)
    max_dead_share: float = _setting(0.1, "Largest share of dead pixels.", 0, 0.3)
    gain_spread: float = _setting(0.03, "Relative spread of the telescopes' gains.", 0, 0.3)
    absent_share: float = _setting(0.1, "Share of events that lose telescopes.", 0, 1)
    mirror: bool = _setting(True, "Mirror half of the events.")


@dataclass(frozen=True)
class TrainingSettings(Settings):
    """The split, the optimiser and when to stop."""

    max_epochs: int = _setting(30, "Most passes over the training events.", 1, 10**6)
    max_time: float = _setting(
        0.0, "Seconds after which the model is finished and written; 0 for no limit.", 0, 1e9
    )
    seed: int = _setting(0, "Decides the split, the first weights and the batches.", 0, 2**31)
    validation_share: float = _setting(0.05, "Share of showers that choose the weights.", 0, 0.5)
    test_share: float = _setting(0.05, "Share of showers for the final figures.", 0, 0.5)
    batch_size: int = _setting(256, "Events in a step, on each device.", 2, 10**5)
    optimizer: str = _setting("muon", "The optimiser.", choices=("muon", "amsgrad"))
    learning_rate: float = _setting(4e-3, "The highest learning rate.", 0, 10)
    weight_decay: float = _setting(0.1, "Decay of the weights.", 0, 10)
    schedule: str = _setting(
        "anneal",
        "'anneal' lowers the rate to zero as the epochs or the time run out; "
        "'plateau' lowers it when the validation loss stalls.",
        choices=("anneal", "plateau"),
    )
    plateau_factor: float = _setting(0.33, "Factor on the rate at a plateau.", 0, 1)
    plateau_epochs: int = _setting(5, "Epochs without progress that make a plateau.", 1, 10**6)
    stop_epochs: int = _setting(10, "Epochs without progress that end 'plateau'.", 1, 10**6)
    regression_weight: float = _setting(
        0.1, "Weight of the energy and direction losses beside the particle type's.", 0, 100
    )
    precision: str = _setting(
        "auto",
        "Of the products in training; 'auto' is bfloat16 where the hardware has it.",
        choices=("auto", *PRECISIONS),
    )
    accelerator: str = _setting(
        "auto", "'auto' uses a GPU if there is one.", choices=("auto", "cpu", "cuda")
    )
    devices: int = _setting(1, "GPUs, or CPU processes, on each node.", 1, 1024)
    nodes: int = _setting(1, "Nodes that train together.", 1, 1024)
