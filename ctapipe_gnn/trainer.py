"""Training from files: the Component behind ``ctapipe-train-gnn``, and `train` for notebooks."""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from astropy.table import Table
from ctapipe.core import Component, traits
from traitlets.config import Config

from .config.components import SECTIONS, TelescopeCuts
from .config.reading import ConfigLike, check_name, flattened, read_config, to_config
from .config.settings import TASKS
from .core.files import PathLike, atomic_output, check_output, find_files
from .errors import InputError

if TYPE_CHECKING:
    from .model import Model
    from .training.fit import Recipe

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
        started, replaces = time.monotonic(), output is not None and Path(output).exists()
        from .model_file import save_model
        from .training.fit import fit
        from .training.store.dataset import Dataset
        from .training.store.filling import fill_store
        from .training.store.shard import read_shard

        files = self.find_inputs(signal, background)
        recipe, config = self._recipe(self._is_mono(next(iter(files))))
        store = self.store or Path(output or "model").parent / "gnn-store"
        self.log.info("Graph store: %s", store)
        shards = fill_store(store, list(files), recipe.builder, self.allowed_tels, config)
        data = Dataset(
            (read_shard(shard, str(path)), is_signal)
            for shard, (path, is_signal) in zip(shards, files.items())
        )

        if missing := sorted(self.allowed_tels - data.tel_ids):
            raise InputError(f"No file has telescope {missing[0]}. Correct --allowed-tels.")

        def save(model: "Model") -> None:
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
        resolved = {path.resolve() for path in signal_files}
        for path in (path for path in background_files if path.resolve() in resolved):
            raise InputError(f"'{path}' is given as both signal and background. Give it once.")
        return dict.fromkeys(signal_files, True) | dict.fromkeys(background_files, False)

    def _is_mono(self, path: Path) -> bool:
        from .io.opening import open_input

        if self.mono or self.allowed_tels:
            return self.mono or len(self.allowed_tels) == 1
        with open_input(path, flattened(self)) as reader:
            return reader.subarray.n_tels == 1

    def _recipe(self, mono: bool) -> tuple["Recipe", Config]:
        """The user's settings over the architecture's, and the configuration to read files with."""
        from .networks import network_class
        from .training.fit import Recipe

        network_class(self.architecture)
        shipped = CONFIGURATIONS / f"{self.architecture}_{'mono' if mono else 'stereo'}.yaml"
        config = read_config(shipped) if shipped.is_file() else Config()
        options = dict(config.GNNTrainer.get("network_options", {}))
        for name, value in self.network_options.items():
            # The command line's name=value gives text.
            options[name] = yaml.safe_load(value) if isinstance(value, str) else value
        config.merge(flattened(self))
        sections = []
        for cls in SECTIONS:
            given = cls(config=config).trait_values(config=True)
            sections.append(cls.values(**{k: v for k, v in given.items() if v is not None}))
        tasks = tuple(task for task in TASKS if task in self.tasks)
        return Recipe(self.architecture, options, tasks, mono, *sections), config


def curves_path(output: PathLike) -> Path:
    return Path(output).with_suffix(".curves.ecsv")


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
    settings = to_config(config, focal_length_choice)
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
