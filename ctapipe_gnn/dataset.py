"""Files as a PyTorch Geometric dataset of events."""

import json
import zlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from astropy.table import Table
from torch_geometric.data import Data, Dataset
from traitlets.config import Config

from .config.checking import TRAINING
from .config.reading import ConfigLike, to_config
from .config.settings import TelescopeCuts, TrainingSettings
from .core.files import Files, PathLike, find_files
from .core.hardware import fork_safe
from .core.parallel import available_cores, map_ahead
from .core.ragged import pointers
from .core.scratch import ScratchArrays
from .data.events import shower_keys
from .data.roles import select_role
from .data.sky import to_offsets
from .errors import InputError
from .graphs.batch import Graphs
from .graphs.builder import GraphBuilder, Inspected
from .graphs.events_pyg import LEVELS, EventData, to_graphs, to_rows
from .graphs.stereo import MAX_PARTNERS
from .inference.chunks import treated
from .inference.predictions import to_fields
from .io.instrument import allowed_in, layouts_of
from .io.opening import open_input
from .model import Model
from .nights.correction import conditions_of
from .scorer import Scorer
from .scoring import as_model, default_builder
from .training.cuts import Derived, chosen_cuts, derive_cuts
from .training.split import split_showers

Rows = dict[str, np.ndarray]
#: ``y`` of the events of each role
SIGNAL, BACKGROUND, OBSERVED = 1, 0, -1


class EventDataset(Dataset):
    """The selected events of some files, each as one `EventData`; see :doc:`/notebooks`.

    The graphs are built at once, and kept in temporary files of about 20 kB an event.

    Parameters
    ----------
    signal, background, observed : paths, folders or patterns
    model : Model or path, optional
        Take the events that it scores, as it sees them. `Model.predict` needs this.
    architecture : str
        Without a model: the network whose graphs are built, with the cuts that training derives.
    allowed_tels : collection of int, optional
    mono : bool
        Without a model: take each image as an event. One telescope means that too.
    allow_mismatch : bool
        With a model: keep the events outside what it was trained for.
    folder : path, optional
        For the temporary files.
    transform : callable, optional
        As in PyG.
    config : path or dict, optional
        For ctapipe's event source and calibration, and ``TelescopeCuts``.
    **settings
        Without a model: options of ``GraphSettings``.
    """

    def __init__(
        self,
        signal: Files = (),
        background: Files = (),
        observed: Files = (),
        *,
        model: Model | PathLike | None = None,
        architecture: str = "showernet",
        allowed_tels: Collection[int] | None = None,
        mono: bool = False,
        allow_mismatch: bool = False,
        folder: PathLike | None = None,
        transform: Any = None,
        config: ConfigLike = None,
        **settings: Any,
    ):
        super().__init__(transform=transform, log=False)
        given = {SIGNAL: signal, BACKGROUND: background, OBSERVED: observed}
        roles = {label: find_files(files) for label, files in given.items()}
        #: an event's ``file`` is an index into these
        self.paths = [path for paths in roles.values() for path in paths]
        if not self.paths or (model is not None and (settings or mono)):
            raise InputError("Give files, and either a model or the settings of the graphs.")
        reading, tel_ids = to_config(config, TRAINING), set(allowed_tels or ())
        if model is None:
            derived = derive_cuts(list(roles.values()), tel_ids, reading)
            with open_input(self.paths[0], reading) as reader:
                mono = mono or len(allowed_in(reader.subarray, tel_ids)) == 1
            builder = default_builder(architecture, mono, settings)
        else:
            builder = (model := as_model(model)).builder
        #: the names of the columns of ``x``, ``image_x`` and ``pair_x``
        self.features = builder.features

        def parts() -> Iterator[Rows]:
            labels = [label for label, paths in roles.items() for _ in paths]
            for number, (path, label) in enumerate(zip(self.paths, labels)):
                built = (
                    _as_model_sees(path, model, tel_ids, allow_mismatch, reading)
                    if isinstance(model, Model)
                    else _as_training_sees(path, builder, tel_ids, derived, reading)
                )
                yield from _labelled(built, number, label, path, _identity(model))

        with fork_safe():
            self._stored = ScratchArrays(parts(), folder)
        if not self._stored.arrays:
            raise InputError("No event passes the selection. Give files with showers.")
        self._starts = {count: pointers(self._stored.arrays[count]) for count in LEVELS}

    def len(self) -> int:
        return len(self._starts["n_images"]) - 1

    def get(self, idx: int) -> EventData:
        rows = {name: slice(*self._starts[n][idx : idx + 2]) for n in LEVELS for name in LEVELS[n]}
        fields = {}
        for name, array in self._stored.arrays.items():
            values = array[rows.get(name, slice(idx, idx + 1))]
            values = values.T if name == "edge_index" else values
            fields[name] = torch.from_numpy(
                values.astype(np.int64 if values.dtype.kind in "iu" else values.dtype, "C")
            )
        return EventData(**fields)

    def split(
        self, validation_share: float = 0.1, test_share: float = 0.1, seed: int = 0
    ) -> tuple[Self, Self, Self]:
        """Sets for training, validation and test that share no shower, dealt as `train` deals."""
        own, arrays = np.asarray(self.indices()), self._stored.arrays
        settings = TrainingSettings(
            validation_share=validation_share, test_share=test_share, seed=seed
        )
        parts = split_showers(arrays["shower"][own], arrays["y"][own] == SIGNAL, settings)[0]
        return tuple(self.index_select(part.tolist()) for part in parts)


def _as_training_sees(
    path: Path, builder: GraphBuilder, tel_ids: set[int], derived: Derived, config: Config
) -> Iterator[Rows]:
    with open_input(path, config) as reader:
        subarray, cuts = reader.subarray, TelescopeCuts(reader.subarray, config=config)
        present = allowed_in(subarray, tel_ids)
        layout = layouts_of(subarray, present, lambda n, own: chosen_cuts(cuts(n), own, derived))[0]

        def build(chunk: Any) -> Rows:
            inspected = builder.inspect(chunk.events)
            lacks = inspected.count_images(np.isnan(inspected.events.pointing).any(axis=1)) > 0
            if not (wanted := inspected.selection.passed & ~(lacks & builder.uses_pointing)).any():
                return {}
            inspected.events.pointing[np.isnan(inspected.events.pointing).any(axis=1)] = (
                np.pi / 2,
                0,
            )
            return _rows(inspected, wanted, builder.build(inspected, wanted), builder)

        yield from map_ahead(build, reader.chunks(layout), available_cores())


def _as_model_sees(
    path: Path, model: Model, tel_ids: set[int], allow_mismatch: bool, config: Config
) -> Iterator[Rows]:
    with open_input(path, config, model.conditions.processing) as reader:
        scorer = Scorer(model, reader.subarray, tel_ids, "cpu", allow_mismatch=allow_mismatch)
        scorer.monitor.check_calibration(reader.processing)

        def judged() -> Iterator[tuple[Inspected, np.ndarray]]:
            for events, _, treatment in treated(scorer, reader.chunks(scorer.layout)):
                _, inspected, treatment = scorer.inspect(events, treatment)
                if (usable := scorer.monitor.judge(inspected, treatment).usable).any():
                    yield inspected, usable

        def build(job: tuple[Inspected, np.ndarray]) -> Rows:
            return _rows(*job, scorer.build(*job), model.builder)

        yield from map_ahead(build, judged(), available_cores())
        scorer.monitor.finish()


def _rows(inspected: Inspected, wanted: np.ndarray, graphs: Graphs, builder: GraphBuilder) -> Rows:
    records = inspected.events.records[wanted]
    rows = to_rows(graphs, inspected.events.layout.tel_ids, 1 if builder.mono else MAX_PARTNERS)
    direction = np.deg2rad([records["alt_deg"], records["az_deg"]], dtype=float)
    return rows | dict(
        obs_id=records["obs_id"],
        event_id=records["event_id"],
        shower=shower_keys(records),
        primary=records["primary_id"],
        true_energy=records["energy_tev"],
        true_alt=records["alt_deg"],
        true_az=records["az_deg"],
        true_direction=to_offsets(graphs.sky_axes, *direction).astype(np.float32),
        conditions=conditions_of(inspected, wanted, graphs),
    )


def _labelled(
    parts: Iterable[Rows], file: int, label: int, path: Path, made_for: int
) -> Iterator[Rows]:
    for rows in filter(None, parts):
        n = len(rows["primary"])
        if label != OBSERVED:
            kept = select_role(rows["primary"], rows["true_energy"], label == SIGNAL, str(path))
            masks = {name: kept.repeat(rows[count]) for count in LEVELS for name in LEVELS[count]}
            rows = rows if kept.all() else {k: v[masks.get(k, kept)] for k, v in rows.items()}
            n = int(kept.sum())
        yield rows | dict(y=np.full(n, label), file=np.full(n, file), made_for=np.full(n, made_for))


def _identity(model: Any) -> int:
    """Of all that decides how a model sees events, and how their scores are corrected."""
    if model is None:
        return 0
    telescopes = [(repr(each.cuts), each.noise) for each in model.layout.telescopes]
    builder, references = model.builder, model.baseline and model.baseline.references
    described = telescopes, builder.settings.values(), builder.features, builder.sigma, references
    return zlib.crc32(json.dumps(described, sort_keys=True).encode())


def infer_batch(model: Model, batch: Data) -> tuple[Table, Rows, np.ndarray]:
    """The events' ids, the fields of DL2, and the vectors that the heads take."""
    if "made_for" not in batch or (batch.made_for != _identity(model)).any():
        raise InputError(
            "The batch is not cleaned and mended as this model needs. Take it from an "
            "EventDataset that is given the model as model=."
        )
    graphs, embeddings = to_graphs(batch, model.builder.features.node), []
    with model.network.heads.register_forward_pre_hook(
        lambda _, given: embeddings.append(given[0])
    ):
        outputs = model.network.eval().infer(graphs)
    outputs = model.corrected(outputs, batch.conditions.cpu().numpy())
    names = (
        ("file", "obs_id", "event_id", "tel_id") if model.mono else ("file", "obs_id", "event_id")
    )
    ids = Table({name: batch[name].cpu().numpy() for name in names})
    return ids, to_fields(model, outputs, graphs.sky_axes), embeddings[0].float().cpu().numpy()
