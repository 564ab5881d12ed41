"""Training from files: the Component behind ``ctapipe-train-gnn``, and `train` for notebooks."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from ctapipe.core import Component, traits
from traitlets import TraitError
from traitlets.config import Config

from .config.checking import TRAINING, check_name
from .config.reading import ConfigLike, shipped_config, to_config
from .config.settings import SECTIONS, TASKS, TelescopeCuts, TrainingSettings
from .core.files import Files, PathLike, check_input, check_output, curves_path, find_files
from .errors import InputError
from .io.faults import naming

if TYPE_CHECKING:
    from .model import Model
    from .training.recipe import Recipe
    from .training.store.dataset import Dataset

_RESOURCES = Path(__file__).parent / "resources"
#: What ``--from`` calls the models that come with the package.
PRETRAINED = "pretrained"
#: Shares of the usual learning rate, which would undo much of what a parent has learnt.
_RATE_FROM_PARENT, _RATE_FOR_NIGHT = 0.3, 0.15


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
    start_from = traits.Unicode(
        "", help="A model whose weights the training starts from, or 'pretrained'."
    ).tag(config=True)
    night = traits.Path(
        default_value=None, allow_none=True, help="From ctapipe-match-gnn: train for that night."
    ).tag(config=True)
    loggers = traits.List(
        help="Lightning's loggers 'csv' and 'tensorboard', which write beside the output.",
    ).tag(config=True)
    verbose = traits.Bool(True, help="Print a line for each epoch.").tag(config=True)
    store = traits.Path(
        default_value=None,
        allow_none=True,
        file_ok=False,
        help="Folder for the graph store and checkpoints; if unset, 'gnn-store' beside the output.",
    ).tag(config=True)

    def __call__(
        self, signal: Files, background: Files = (), output: PathLike | None = None
    ) -> Model | None:
        """Train, and write the model and its curves. Of several processes, one gets the model."""
        started = time.monotonic()
        from .core.hardware import fork_safe

        with fork_safe():
            return self._train(signal, background, output, started)

    def _train(
        self, signal: Files, background: Files, output: PathLike | None, started: float
    ) -> Model | None:
        from .model_file import save_model
        from .training.curves import make_loggers, write_curves
        from .training.fit import fit

        replaces = output is not None and Path(output).exists()
        files, config = self.find_inputs(signal, background), to_config(self.config, TRAINING)
        loggers = make_loggers(self.loggers, output, self.verbose)
        parent = self._parent_model(next(iter(files)), config)
        tel_ids = self._tel_ids(parent, next(iter(files)), config)
        try:
            mono = self._is_mono(parent, tel_ids, next(iter(files)), config)
            recipe, config = self._recipe(mono, parent, config)
        except TraitError as error:
            raise InputError(str(error)) from error
        store = self.store or Path(output or "model").parent / "gnn-store"
        self.log.info("Graph store: %s", store)
        data = self._stored(files, tel_ids, recipe, config, store)

        def save(model: Model) -> None:
            self.log.info("\n".join(describe_selection(model)))
            if output is not None:
                check_output(output, files, replaces)  # another job may have written it meanwhile
                save_model(model, output)
                write_curves(model.record["history"], curves_path(output))

        return fit(data, recipe, store, started, save, loggers)

    @property
    def other_inputs(self) -> list[Path]:
        """The files of the parent and the night, as far as they are given."""
        return [Path(each) for each in (self.start_from, self.night) if each and each != PRETRAINED]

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
        self,
        files: dict[Path, bool],
        tel_ids: set[int],
        recipe: Recipe,
        config: Config,
        store: Path,
    ) -> Dataset:
        from .training.cuts import derive_cuts
        from .training.store.dataset import Dataset
        from .training.store.filling import Selector, fill_store
        from .training.store.shard import read_shard

        classes = [[path for path in files if files[path] == role] for role in (True, False)]
        has_thresholds = isinstance(config.TelescopeCuts.get("picture_threshold_pe"), float)
        # For a night, a parent's cuts stay: the night was measured with them.
        inherited = recipe.parent.layout.telescopes if recipe.parent and recipe.night else ()
        derived = [(telescope.type, telescope.cuts) for telescope in inherited]
        derived = [] if has_thresholds else derive_cuts(classes, tel_ids, config, derived)
        shards = fill_store(store, list(files), Selector(recipe.builder, tel_ids, config, derived))
        data = Dataset(
            (read_shard(shard, str(path)), is_signal)
            for shard, (path, is_signal) in zip(shards, files.items())
        )
        if missing := sorted(self.allowed_tels - data.tel_ids):
            raise InputError(f"No file has telescope {missing[0]}. Correct --allowed-tels.")
        return data

    def _parent_model(self, path: Path, config: Config) -> Model | None:
        from .model_file import load_model

        if self.start_from != PRETRAINED:
            return load_model(self.start_from) if self.start_from else None
        mono = self._is_mono(None, self.allowed_tels, path, config)
        return load_model(_RESOURCES / PRETRAINED / f"{'mono' if mono else 'stereo'}.safetensors")

    def _tel_ids(self, parent: Model | None, path: Path, config: Config) -> set[int]:
        """Unless told otherwise, those that the parent would score, if it knows the array."""
        from .inference.matching import layout_for
        from .io.opening import open_input

        if self.allowed_tels or parent is None or self.start_from == PRETRAINED:
            return self.allowed_tels
        with open_input(path, config) as reader, suppress(InputError):
            tel_ids = set(layout_for(parent, reader.subarray).tel_ids.tolist())
            return tel_ids if len(tel_ids) < reader.subarray.n_tels else set()
        return set()

    def _is_mono(self, parent: Model | None, tel_ids: set[int], path: Path, config: Config) -> bool:
        from .io.opening import open_input

        is_inherited = parent is not None and parent.mono and not self._is_given("mono")
        if self.mono or is_inherited or tel_ids:
            return self.mono or is_inherited or len(tel_ids) == 1
        with open_input(path, config) as reader:
            return reader.subarray.n_tels == 1

    def _is_given(self, option: str) -> bool:
        is_changed = getattr(self, option) != self.trait_defaults(option)
        return is_changed or option in to_config(self.config, TRAINING).get("GNNTrainer", {})

    def _recipe(self, mono: bool, parent: Model | None, given: Config) -> tuple[Recipe, Config]:
        """The user's settings over the parent's and the architecture's; and how to read files."""
        from .graphs.styles import BUILDERS
        from .networks import network_class
        from .nights.night_file import load_night
        from .training.recipe import Recipe

        architecture, tasks = self.architecture, self.tasks
        if parent is not None:
            if self._is_given("architecture") and architecture != parent.architecture:
                raise InputError(
                    f"The model to start from is a {parent.architecture}. Leave --architecture out."
                )
            architecture = parent.architecture
            if (
                "particle_type" in parent.tasks
                and not self._is_given("tasks")
                and self.start_from != PRETRAINED
            ):
                tasks = parent.tasks
        builder = BUILDERS[network_class(architecture).graph_style]
        for name in given.get("GraphSettings", {}).keys() & builder.idle_settings:
            raise InputError(f"GraphSettings.{name} has no effect on {architecture}. Remove it.")
        config = shipped_config(architecture, mono)
        options = dict(parent.options if parent else config.GNNTrainer.get("network_options", {}))
        for name, value in self.network_options.items():
            # The command line's name=value gives text.
            options[name] = yaml.safe_load(value) if isinstance(value, str) else value
        if parent is not None:
            config.merge(Config(GraphSettings=parent.builder.settings.values()))
            rate = TrainingSettings(config=config).learning_rate
            config.TrainingSettings.learning_rate = rate * (
                _RATE_FOR_NIGHT if self.night else _RATE_FROM_PARENT
            )
        config.merge(given)
        # Made twice, so that the model holds plain values and not the user's whole configuration.
        sections: list[Any] = [cls(config=config).replace() for cls in SECTIONS]
        recipe = Recipe(
            architecture, options, tuple(t for t in TASKS if t in tasks), mono, *sections
        )
        night = self.night and load_night(self.night)
        return replace(
            recipe, allow_mismatch=self.allow_mismatch, parent=parent, night=night
        ), config


def describe_selection(model: Model) -> list[str]:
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
) -> Model:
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
        ``allowed_tels``, ``start_from``, ``night`` or ``max_time``.
    """
    settings = to_config(config, TRAINING, focal_length_choice)
    owners = {
        name: cls.__name__
        for cls in (GNNTrainer, TelescopeCuts, *SECTIONS)
        for name in cls.class_trait_names(config=True)
    }
    for name, value in options.items():
        check_name("option", name, list(owners))
        settings[owners[name]][name] = os.fspath(value) if isinstance(value, os.PathLike) else value
    trainer = GNNTrainer(config=settings)
    if output is not None:
        check_output(
            output, [*trainer.find_inputs(signal, background), *trainer.other_inputs], overwrite
        )
    return trainer(signal, background, output)  # type: ignore[return-value]
