"""The stage for ``ctapipe-process``. Every ctapipe tool imports this, so the rest loads later."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Container, Provenance, QualityQuery, ToolConfigurationError, traits
from ctapipe.instrument import SubarrayDescription
from ctapipe.reco import Reconstructor

from .errors import InputError
from .io.containers import GROUPS, SUBARRAY_CONTAINERS, TELESCOPE_CONTAINERS


class StageError(InputError, ToolConfigurationError):
    """An `InputError` that ctapipe's tools show without a traceback."""


class GNNReconstructor(Reconstructor):
    """Scores each event with a graph network, from its uncleaned images."""

    needs_atmosphere_profile = False

    load_path = traits.Path(
        default_value=None, allow_none=True, help="The model, from ctapipe-train-gnn."
    ).tag(config=True)
    prefix = traits.Unicode("GNN", help="Name of the results in DL2.").tag(config=True)
    allowed_tels = traits.Set(
        traits.CInt(), help="Score these telescopes, in place of those that the model picks."
    ).tag(config=True)

    def __init__(
        self, subarray: SubarrayDescription, atmosphere_profile: Any = None, **kwargs: Any
    ) -> None:
        from .io.dl2 import check_prefix
        from .model_file import load_model
        from .scorer import Scorer

        super().__init__(subarray=subarray, atmosphere_profile=atmosphere_profile, **kwargs)
        # The model file decides the selection; this only counts for the processing statistics.
        self.quality_query = QualityQuery(quality_criteria=[("scored", "is_valid")])
        with _as_stage_error():
            if self.load_path is None:
                raise InputError("Give the model with --GNNReconstructor.load_path.")
            check_prefix(self.prefix)
            self._check_source()
            # Single events gain nothing from a GPU.
            self.scorer = Scorer(load_model(self.load_path), subarray, self.allowed_tels, "cpu")
        Provenance().add_input_file(self.load_path, role="GNN model", add_meta=False)

    def _check_source(self) -> None:
        """Inside ctapipe-process, refuse a file that is unfit before the output is opened."""
        from ctapipe.io import DataLevel, HDF5EventSource

        from .io.layouts.dl1 import DL1Reader
        from .io.reader import naming, no_images, reading

        source = getattr(getattr(self.parent, "parent", None), "event_source", None)
        if source is None:
            return
        with naming(source.input_url):
            if not source.has_any_datalevel((DataLevel.DL1_IMAGES, DataLevel.DL0, DataLevel.R1)):
                raise no_images()
            if isinstance(source, HDF5EventSource) and DataLevel.DL1_IMAGES in source.datalevels:
                with reading():
                    reader = DL1Reader(source.file_, source.focal_length_choice)
                    reader.check_in_step(source.subarray.tel_ids)

    def __call__(self, event: ArrayEventContainer) -> None:
        """Fill ``event.dl2`` under the prefix."""
        from .core.hardware import torch_threads
        from .io.layouts.event_source import extract, join

        layout = self.scorer.layout
        with _as_stage_error(), torch_threads(self.n_jobs or 1):
            self._check_prefix_is_free(event)
            triggered = event.trigger.tels_with_trigger
            mask = self.subarray.tel_ids_to_mask(
                [*(event.dl1.tel if triggered is None else triggered)]
            )
            scores = self.scorer(join([extract(event, layout)], layout), mask[None])
            self.scorer.monitor.update(scores.observations)

        values = {name: column[0] for name, column in scores.by_event.items()}
        values["telescopes"] = self.subarray.tel_ids[values["telescopes"]].tolist()
        self.quality_query(is_valid=values["is_valid"])
        for task in self.scorer.model.tasks:
            group = GROUPS[task]
            event.dl2.stereo[group][self.prefix] = _fill(
                SUBARRAY_CONTAINERS[task], values, self.prefix
            )
            for row in zip(*(scores.by_image or {}).values()):
                own = dict(zip(scores.by_image or {}, row))
                filled = _fill(TELESCOPE_CONTAINERS[task], own, f"{self.prefix}_tel")
                event.dl2.tel[int(own["tel_id"])][group][self.prefix] = filled

    def _check_prefix_is_free(self, event: ArrayEventContainer) -> None:
        for task, group in GROUPS.items():
            found = event.dl2.stereo[group].get(self.prefix)
            if found is not None and not isinstance(found, SUBARRAY_CONTAINERS[task]):
                raise InputError(
                    f"The input has results under the prefix '{self.prefix}' already. "
                    "Choose another with --GNNReconstructor.prefix."
                )


def _fill(cls: type[Container], values: dict[str, Any], prefix: str) -> Container:
    fields = {name: field for name, field in cls.fields.items() if name in values}
    given = {n: values[n] << f.unit if f.unit else values[n] for n, f in fields.items()}
    return cls(prefix=prefix, **given)


@contextmanager
def _as_stage_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StageError(str(error)) from error
