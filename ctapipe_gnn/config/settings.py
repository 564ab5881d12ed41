"""Every setting of a training, as ctapipe Components."""

from typing import Any, Self

from ctapipe.core import Component, TelescopeComponent
from ctapipe.core.traits import Bool, Enum, Float, FloatTelescopeParameter, Int

PRECISIONS = ("float32", "bfloat16")
TASKS = ("particle_type", "energy", "direction")


class Settings(Component):
    """A group of options. The defaults are those of the default network."""

    def values(self) -> dict[str, Any]:
        return self.trait_values(config=True)

    def replace(self, **changes: Any) -> Self:
        return type(self)(**self.values() | changes)


def _option(trait: Any, default: Any, help: str, *limits: float) -> Any:
    return trait(default, help=help, **dict(zip(("min", "max"), limits))).tag(config=True)


def _choice(choices: tuple[str, ...], help: str) -> Any:
    return Enum(choices, default_value=choices[0], help=help).tag(config=True)


class GraphSettings(Settings):
    """How images become graphs, and which events are scored."""

    rings = _option(Int, 6, "Rings of neighbours added to the tailcuts mask.", 0, 50)
    min_images = _option(Int, 2, "Images that a stereo event needs after the cuts.", 1, 1000)
    reduction_threshold_pe = _option(
        Float,
        0.0,
        "For volume-reduced data: see only the pixels above this charge, and reduction_rings "
        "around them. 0 sees all. LST-1's archive was mostly reduced at 8.",
        0,
        1000,
    )
    reduction_rings = _option(Int, 1, "Rings that the data volume reduction keeps.", 1, 50)
    k = _option(Int, 6, "Nearest nodes that send an edge (published graphs).", 1, 32)
    fixed_graph = _option(Bool, False, "Make every pixel a node (published graphs).")
    node_threshold = _option(
        Float, 2.2, "Least charge of a node in the rings, in units of the image's noise.", 0, 100
    )
    faint_light = _option(Bool, True, "Use the camera beyond the rings.")
    faint_threshold = _option(
        Float, 8.0, "The same beyond the rings, with the charge of neighbours of like time.", 0, 100
    )
    use_times = _option(Bool, True, "Use peak times, if the training files have them.")
    stereo_frame = _option(Bool, True, "Tell each pixel where it lies in the stereo geometry.")
    silent_telescopes = _option(Bool, True, "Tell each image where telescopes stayed silent.")


class AugmentationSettings(Settings):
    """Changes to the training images, made before they are cleaned."""

    share = _option(Float, 0.6, "Share of events that each change of conditions meets.", 0, 1)
    max_noise_factor = _option(Float, 4.0, "Largest factor on the noise variance.", 1, 100)
    min_efficiency = _option(Float, 0.7, "Least share of the shower's light kept.", 0.1, 1)
    max_dead_share = _option(Float, 0.1, "Largest share of dead pixels.", 0, 0.3)
    max_blur = _option(Float, 0.25, "Largest share of light moved to neighbouring pixels.", 0, 0.5)
    max_afterpulses = _option(
        Float, 0.003, "Largest share of pixels with an afterpulse above 4 p.e.", 0, 0.02
    )
    max_star_share = _option(Float, 0.05, "Largest share of pixels with a star.", 0, 0.3)
    pixel_gain_spread = _option(Float, 0.06, "Largest relative spread of pixel gains.", 0, 0.3)
    pixel_time_spread_ns = _option(Float, 0.5, "Largest spread of the pixels' delays.", 0, 3)
    gain_spread = _option(Float, 0.03, "Relative spread of the telescopes' gains.", 0, 0.3)
    absent_share = _option(Float, 0.1, "Share of events that lose telescopes.", 0, 1)
    mirror = _option(
        Bool,
        True,
        "Mirror half of the events. Published graphs are turned too, if the array allows.",
    )

    @classmethod
    def none(cls) -> Self:
        """Settings that change nothing."""
        nothing = dict.fromkeys(cls.class_trait_names(config=True), 0)
        return cls(**nothing | dict(max_noise_factor=1, min_efficiency=1, mirror=False))


class TrainingSettings(Settings):
    """The split, the optimiser and when to stop."""

    max_epochs = _option(Int, 30, "Most passes over the training events.", 1, 10**6)
    max_time = _option(
        Float, 0.0, "Seconds after which the model is finished and written; 0 for no limit.", 0, 1e9
    )
    seed = _option(Int, 0, "Decides the split, the first weights and the batches.", 0, 2**31)
    validation_share = _option(Float, 0.05, "Share of showers that choose the weights.", 0, 0.5)
    test_share = _option(Float, 0.05, "Share of showers for the final figures.", 0, 0.5)
    batch_size = _option(Int, 256, "Events in a step, on each device.", 2, 10**5)
    optimizer = _choice(("muon", "amsgrad"), "The optimiser.")
    learning_rate = _option(Float, 4e-3, "The highest learning rate.", 0, 10)
    weight_decay = _option(Float, 0.1, "Decay of the weights.", 0, 10)
    schedule = _choice(
        ("anneal", "plateau"),
        "'anneal' lowers the rate to zero as the epochs or the time run out; "
        "'plateau' lowers it when the validation loss stalls.",
    )
    plateau_factor = _option(Float, 0.33, "Factor on the rate at a plateau.", 0, 0.999)
    plateau_epochs = _option(Int, 5, "Epochs without progress that make a plateau.", 1, 10**6)
    stop_epochs = _option(Int, 10, "Epochs without progress that end 'plateau'.", 1, 10**6)
    regression_weight = _option(
        Float, 0.1, "Weight of the energy and direction losses beside the particle type's.", 0, 100
    )
    precision = _choice(
        ("auto", *PRECISIONS),
        "Of the products in training; 'auto' is bfloat16 where the hardware has it.",
    )
    accelerator = _choice(("auto", "cpu", "cuda"), "'auto' uses a GPU if there is one.")
    devices = _option(Int, 1, "GPUs, or CPU processes, on each node.", 1, 1024)
    nodes = _option(Int, 1, "Nodes that train together.", 1, 1024)


SECTIONS = (GraphSettings, AugmentationSettings, TrainingSettings)


def _cut(help: str) -> Any:
    return FloatTelescopeParameter(default_value=None, allow_none=True, help=help).tag(config=True)


class TelescopeCuts(TelescopeComponent):
    """Cleaning thresholds and image cuts, by telescope type or id."""

    picture_threshold_pe = _cut("The upper tailcuts threshold. Unset: from the camera's noise.")
    boundary_threshold_pe = _cut("The lower tailcuts threshold. Unset: from the camera's noise.")
    min_size_pe = _cut("The least size of an image that counts. Unset: from the camera's noise.")
    max_local_distance_m = _cut(
        "The farthest that its centre of gravity may be from the camera's centre. Unset: no cut."
    )

    def __call__(self, tel_id: int) -> dict[str, float]:
        """The cuts that are set for this telescope."""
        given = {}
        for name in self.trait_names(config=True):
            try:
                value = getattr(self, name).tel[tel_id]
            except KeyError:  # no pattern of the list matches it
                continue
            if value is not None:
                given[name] = float(value)
        return given
