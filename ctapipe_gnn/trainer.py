"""Training from files: the Component behind ``ctapipe-train-gnn``, and `train` for notebooks."""

import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from astropy.table import Table
from ctapipe.core import Component, traits
from traitlets import TraitError
from traitlets.config import Config

from .config.checking import TRAINING, check_name
from .config.reading import ConfigLike, read_config, to_config
from .config.settings import SECTIONS, TASKS, TelescopeCuts
from .core.files import PathLike, atomic_output, check_input, check_output, find_files
from .errors import InputError
from .io.faults import naming

if TYPE_CHECKING:
    from .model import Model
    from .training.recipe import Recipe
    from .training.store.dataset import Dataset

CONFIGURATIONS = Path(__file__).parent / "resources" / "configs"
Files = PathLike | Iterable[PathLike]


class GNNTrainer(Component):
    """Trains a graph network on files of signal and background events."""

    architecture = traits.Unicode(
        "showernet", help="'showernet', the published 'tagconv' or 'edgeconv', or a plugin's name."
    ).tag(config=True)
    network_options = traits.Dict(help="Arguments of the network, such as its widths.").tag(
        config=True
    )
    tasks = traits.List(
        traits.Enum(TASKS), default_value=["particle_type"], minlen=1, help=f"Some of {TASKS}."
    ).tag(config=True)
    allowed_tels = traits.Set(
        traits.CInt(), help="Ids of the telescopes to use; all if empty. One means mono."
    ).tag(config=True)
    mono = traits.Bool(False, help="Score each image by itself, with one network for all.").tag(
        config=True
    )
    allow_mismatch = traits.Bool(
        False, help="Train although the classes differ in sky, size, pointing or storage."
    ).tag(config=True)
    store = traits.Path(
        default_value=None,
        allow_none=True,
        file_ok=False,
        help="Folder for the graph store and checkpoints; if unset, 'gnn-store' beside the output.",
    ).tag(config=True)

    def __call__(
        self, signal: Files, background: Files = (), output: PathLike | None = None
    ) -> "Model | None":
        """Train, and write the model and its curves. Of several processes, one gets the model."""
        started = time.monotonic()
        from .core.hardware import fork_safe

        with fork_safe():
            return self._train(signal, background, output, started)

    def _train(
        self, signal: Files, background: Files, output: PathLike | None, started: float
    ) -> "Model | None":
        from .model_file import save_model
        from .training.fit import fit

        replaces = output is not None and Path(output).exists()
        files, config = self.find_inputs(signal, background), to_config(self.config, TRAINING)
        try:
            recipe, config = self._recipe(self._is_mono(next(iter(files)), config), config)
        except TraitError as error:
            raise InputError(str(error)) from error
        store = self.store or Path(output or "model").parent / "gnn-store"
        self.log.info("Graph store: %s", store)
        data = self._stored(files, recipe, config, store)

        def save(model: "Model") -> None:
            self.log.info("\n".join(describe_selection(model)))
            if output is not None:
                check_output(output, files, replaces)  # another job may have written it meanwhile
                save_model(model, output)
                with atomic_output(curves_path(output)) as partial:
                    Table(model.record["history"]).write(partial, format="ascii.ecsv")

        return fit(data, recipe, store, started, save)

    def find_inputs(self, signal: Files, background: Files) -> dict[Path, bool]:
        """Each file, and whether it is signal."""
        signal_files, background_files = find_files(signal), find_files(background)
        if not signal_files:
            raise InputError("Give the gamma files with --signal.")
        if "particle_type" not in self.tasks:
            background_files = []
        elif not background_files:
            raise InputError("Give the proton files with --background.")
        for path in signal_files + background_files:
            with naming(path):
                check_input(path)
        resolved = {path.resolve() for path in signal_files}
        for path in (path for path in background_files if path.resolve() in resolved):
            raise InputError(f"'{path}' is given as both signal and background. Give it once.")
        return dict.fromkeys(signal_files, True) | dict.fromkeys(background_files, False)

    def _stored(
        self, files: dict[Path, bool], recipe: "Recipe", config: Config, store: Path
    ) -> "Dataset":
        from .training.cuts import derive_cuts
        from .training.store.dataset import Dataset
        from .training.store.filling import Selector, fill_store
        from .training.store.shard import read_shard

        classes = [[path for path in files if files[path] == role] for role in (True, False)]
        has_thresholds = isinstance(config.TelescopeCuts.get("picture_threshold_pe"), float)
        derived = [] if has_thresholds else derive_cuts(classes, self.allowed_tels, config)
        shards = fill_store(
            store, list(files), Selector(recipe.builder, self.allowed_tels, config, derived)
        )
        data = Dataset(
            (read_shard(shard, str(path)), is_signal)
            for shard, (path, is_signal) in zip(shards, files.items())
        )
        if missing := sorted(self.allowed_tels - data.tel_ids):
            raise InputError(f"No file has telescope {missing[0]}. Correct --allowed-tels.")
        return data

    def _is_mono(self, path: Path, config: Config) -> bool:
        from .io.opening import open_input

        if self.mono or self.allowed_tels:
            return self.mono or len(self.allowed_tels) == 1
        with open_input(path, config) as reader:
            return reader.subarray.n_tels == 1

    def _recipe(self, mono: bool, given: Config) -> tuple["Recipe", Config]:
        """The user's settings over the architecture's, and the configuration to read files with."""
        from .graphs.styles import BUILDERS
        from .networks import network_class
        from .training.recipe import Recipe

        builder = BUILDERS[network_class(self.architecture).graph_style]
        for name in given.get("GraphSettings", {}).keys() & builder.idle_settings:
            raise InputError(
                f"GraphSettings.{name} has no effect on {self.architecture}. Remove it."
            )
        shipped = CONFIGURATIONS / f"{self.architecture}_{'mono' if mono else 'stereo'}.yaml"
        config = read_config(shipped) if shipped.is_file() else Config()
        options = dict(config.GNNTrainer.get("network_options", {}))
        for name, value in self.network_options.items():
            # The command line's name=value gives text.
            options[name] = yaml.safe_load(value) if isinstance(value, str) else value
        config.merge(given)
        # Made twice, so that the model holds plain values and not the user's whole configuration.
        sections: list[Any] = [cls(config=config).replace() for cls in SECTIONS]
        tasks = tuple(task for task in TASKS if task in self.tasks)
        recipe = Recipe(self.architecture, options, tasks, mono, *sections)
        return replace(recipe, allow_mismatch=self.allow_mismatch), config


def curves_path(output: PathLike) -> Path:
    return Path(f"{str(output).removesuffix('.safetensors')}.curves.ecsv")


def describe_selection(model: "Model") -> list[str]:
    """A line for each set of cuts, and one for what they removed of each class."""
    from .graphs.selection import describe_cuts

    tel_ids: dict[Any, set[int]] = {}
    for telescope in model.layout.telescopes:
        tel_ids.setdefault((telescope.type.name, telescope.cuts), set()).add(telescope.tel_id)
    lines = [
        f"{name} {sorted(ids)}: tailcuts {cuts.picture_threshold_pe:g}/"
        f"{cuts.boundary_threshold_pe:g} p.e., size from {cuts.min_size_pe:g} p.e."
        for (name, cuts), ids in tel_ids.items()
    ]
    counts = model.record["cut_counts"]
    return lines + [f"{role.capitalize()}: {describe_cuts(counts[role])}" for role in counts]


def train(
    signal: Files,
    background: Files = (),
    output: PathLike | None = None,
    *,
    overwrite: bool = False,
    focal_length_choice: str | None = None,
    config: ConfigLike = None,
    **options: Any,
) -> "Model":
    """Train a model, and write it to ``output`` if that is given.

    Parameters
    ----------
    signal, background : paths, folders or patterns
    output : path, optional
    overwrite : bool
    focal_length_choice : str, optional
        ctapipe's option, for files without an effective focal length.
    config : path or dict, optional
        As for ``ctapipe-train-gnn``.
    **options
        Any option of `GNNTrainer`, ``TrainingSettings``, ``GraphSettings``,
        ``AugmentationSettings`` or ``TelescopeCuts``, such as ``architecture``,
        ``allowed_tels`` or ``max_time``.
    """
    settings = to_config(config, TRAINING, focal_length_choice)
    owners = {
        name: cls.__name__
        for cls in (GNNTrainer, TelescopeCuts, *SECTIONS)
        for name in cls.class_trait_names(config=True)
    }
    for name, value in options.items():
        check_name("option", name, list(owners))
        settings[owners[name]][name] = value
    trainer = GNNTrainer(config=settings)
    if output is not None:
        check_output(output, trainer.find_inputs(signal, background), overwrite)
    return trainer(signal, background, output)  # type: ignore[return-value]
