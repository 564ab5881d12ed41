"""From raw events to images, as ctapipe-process does it under the same configuration."""

from collections.abc import Iterator
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

from ctapipe.calib import CameraCalibrator
from ctapipe.containers import ArrayEventContainer
from ctapipe.core import Component
from ctapipe.core.traits import TelescopeParameter
from ctapipe.instrument import SoftwareTrigger
from ctapipe.io import DataLevel, EventSource, MonitoringSource
from ctapipe.utils import EventTypeFilter
from traitlets.config import Config

from .monitoring import calibrates, open_monitoring
from .reader import no_images

#: The options of an event source that change the charges.
_SOURCE_OPTIONS = ("calib_scale", "calib_shift", "gain_selector_type")
_TRIGGER = "SoftwareTrigger"


class Processor:
    """Filters, triggers and calibrates the events of a source."""

    def __init__(self, source: EventSource, parent: Component, stack: ExitStack):
        common = dict(subarray=source.subarray, parent=parent)
        self._keeps_type = EventTypeFilter(parent=parent)
        self._trigger = SoftwareTrigger(**common)
        names = list(parent.config.get("ProcessorTool", {}).get("monitoring_source_list", ()))
        #: the files with drive logs, which `Stream` reads
        self.logs = open_monitoring(parent.config, stack, for_raw_data=True)
        if self.logs:
            # For a file of pointings alone, ctapipe's source would blank the event's calibration.
            names = [name for name in names if name != "HDF5MonitoringSource"]
            names += ["HDF5MonitoringSource"] if any(map(calibrates, self.logs)) else []
        self._monitoring = [
            stack.enter_context(MonitoringSource.from_name(name, **common)) for name in names
        ]
        self._calibrator = self.description = None
        if DataLevel.DL1_IMAGES not in source.datalevels:
            if not source.has_any_datalevel((DataLevel.R1, DataLevel.DL0)):
                raise no_images()
            self._calibrator = CameraCalibrator(**common)
            self.description = describe_processing(source, self._calibrator, self._trigger)

    def __call__(self, event: ArrayEventContainer) -> bool:
        """Whether the event is kept."""
        if not (self._keeps_type(event) and self._trigger(event)):
            return False
        for source in self._monitoring:
            source.fill_monitoring_container(event)
        if self._calibrator:
            self._calibrator(event)
        return True


def describe_processing(
    source: EventSource, calibrator: CameraCalibrator, trigger: SoftwareTrigger | None
) -> dict[str, Any]:
    """The options that decide images and events and are not ctapipe's defaults, as JSON values."""
    reducer = calibrator.data_volume_reducer
    parts = [calibrator, *calibrator.image_extractors.values(), reducer, trigger]
    parts += [getattr(reducer, "cleaner", None), getattr(source, "gain_selector", None)]
    sections = {type(part).__name__: dict(_changed(part)) for part in parts if part is not None}
    sections[type(source).__name__] = {k: v for k, v in _changed(source) if k in _SOURCE_OPTIONS}
    return {name: options for name, options in sections.items() if options}


def _changed(component: Component) -> Iterator[tuple[str, Any]]:
    for name, trait in component.traits(config=True).items():
        value, default = getattr(component, name), component.trait_defaults(name)
        if isinstance(trait, TelescopeParameter):
            value, default = [list(each) for each in value], [list(each) for each in default]
        if isinstance(value, int | float | str | list | None) and value != default:
            yield name, value


def with_processing(config: Config, processing: dict[str, Any]) -> Config:
    """The configuration, with a model's options where it has none."""
    given_inside = {name for section in config.values() for name in section}
    merged = Config(deepcopy(processing))
    for options in merged.values():
        for name in _SOURCE_OPTIONS:  # these may be given under EventSource, which ranks lower
            if name in given_inside:
                options.pop(name, None)
    merged.merge(config)
    return merged


def calibration_difference(found: dict[str, Any], trained: dict[str, Any]) -> str:
    """The first option in which two `describe_processing` calibrate differently, in words."""
    for section in sorted((found.keys() | trained.keys()) - {_TRIGGER}):
        ours, theirs = found.get(section, {}), trained.get(section, {})
        for name in sorted(ours.keys() | theirs.keys()):
            if ours.get(name) != theirs.get(name) and name not in _SOURCE_OPTIONS:
                given, needed = (each.get(name, "the default") for each in (ours, theirs))
                return f"{section}.{name} is {given}, and the model was trained with {needed}"
    return ""
