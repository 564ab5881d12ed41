"""The stage for ``ctapipe-process``. Every ctapipe tool imports this, so the rest loads later."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Container, Provenance, QualityQuery, ToolConfigurationError, traits
from ctapipe.instrument import SubarrayDescription
from ctapipe.reco import Reconstructor

from .errors import InputError
from .io.containers import GROUPS, OURS, SHARED_FIELDS, containers_for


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
    allow_mismatch = traits.Bool(
        False, help="Score events outside what the model was trained for, and mark them."
    ).tag(config=True)
    night = traits.Path(
        default_value=None,
        allow_none=True,
        help="From ctapipe-match-gnn: the state of its runs, or the night for simulations.",
    ).tag(config=True)

    def __init__(
        self, subarray: SubarrayDescription, atmosphere_profile: Any = None, **kwargs: Any
    ) -> None:
        from .inference.stage import Treatments, stream_for
        from .io.dl2 import MODEL_ATTRIBUTE, NIGHT_ATTRIBUTE, check_prefix
        from .model_file import load_model
        from .scorer import Scorer

        super().__init__(subarray=subarray, atmosphere_profile=atmosphere_profile, **kwargs)
        # The model file decides the selection; this only counts for the processing statistics.
        self.quality_query = QualityQuery(quality_criteria=[("scored", "is_valid")])
        with _as_stage_error():
            if self.load_path is None:
                raise InputError("Give the model with --GNNReconstructor.load_path.")
            check_prefix(self.prefix)
            model = load_model(self.load_path)
            # Single events gain nothing from a GPU, or from threads.
            options: dict[str, Any] = dict(allow_mismatch=self.allow_mismatch, night=self.night)
            self.scorer = Scorer(model, subarray, self.allowed_tels, "cpu", **options)
            self._stream = stream_for(self.scorer, getattr(self.parent, "parent", None))
        self._treatments = Treatments(self.scorer, self._stream)
        self._meta = {MODEL_ATTRIBUTE: model.checksum}
        if (night := self.scorer.planner.night) is not None:
            self._meta[NIGHT_ATTRIBUTE] = night.checksum
            Provenance().add_input_file(self.night, role="night", add_meta=False)
        Provenance().add_input_file(self.load_path, role="GNN model", add_meta=False)

    def __call__(self, event: ArrayEventContainer) -> None:
        """Fill ``event.dl2`` under the prefix."""
        from .core.hardware import torch_threads

        with _as_stage_error(), torch_threads(1):
            self._check_prefix_is_free(event)
            triggered = event.trigger.tels_with_trigger
            mask = self.subarray.tel_ids_to_mask(
                [*(event.dl1.tel if triggered is None else triggered)]
            )
            own = self._stream.join([self._stream.extract(event)])
            scores = self.scorer.judge(self.scorer.predict(own, mask[None], self._treatments(own)))
            self.scorer.monitor.follow_stream()

        values = {name: column[0] for name, column in scores.by_event.items()}
        values["telescopes"] = self.subarray.tel_ids[values["telescopes"]].tolist()
        self.quality_query(is_valid=values["is_valid"])
        tasks = self.scorer.model.tasks
        for task, cls in containers_for(tasks).items():
            event.dl2.stereo[GROUPS[task]][self.prefix] = self._fill(cls, values, self.prefix)
        for row in zip(*(scores.by_image or {}).values()):
            image = dict(zip(scores.by_image or {}, row))
            for task, cls in containers_for(tasks, of_telescope=True).items():
                filled = self._fill(cls, image, f"{self.prefix}_tel")
                event.dl2.tel[int(image["tel_id"])][GROUPS[task]][self.prefix] = filled

    def _fill(self, cls: type[Container], values: dict[str, Any], prefix: str) -> Container:
        given = {name: values.get(name) for name in SHARED_FIELDS if name not in cls.fields}
        for name, field in cls.fields.items():
            if name in values:
                given[name] = values[name] << field.unit if field.unit else values[name]
        container = cls(prefix=prefix, **given)
        container.meta = self._meta
        return container

    def _check_prefix_is_free(self, event: ArrayEventContainer) -> None:
        for group in GROUPS.values():
            found = event.dl2.stereo[group].get(self.prefix)
            if found is not None and not isinstance(found, OURS):
                raise InputError(
                    f"The input has results under the prefix '{self.prefix}' already. "
                    "Choose another with --GNNReconstructor.prefix."
                )


@contextmanager
def _as_stage_error() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise StageError(str(error)) from error
