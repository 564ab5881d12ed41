"""The settings as ctapipe Components, so that files and command lines can set them."""

from dataclasses import fields
from typing import Any

from ctapipe.core import Component, TelescopeComponent, traits

from ..data.layout import Cuts
from . import settings

_TRAITS = {bool: traits.Bool, int: traits.Int, float: traits.Float, str: traits.Unicode}


def _component(cls: type[settings.Settings]) -> Any:
    """Unset options are None, and take the architecture's value or else the general default."""
    options = {
        entry.name: _TRAITS[type(entry.default)](
            None,
            allow_none=True,
            help=f"{entry.metadata['help']} Default network: {entry.default!r}.",
        ).tag(config=True)
        for entry in fields(cls)
    }
    namespace = dict(options, __doc__=cls.__doc__, __module__=__name__, values=cls)
    return type(Component)(cls.__name__, (Component,), namespace)


GraphSettings = _component(settings.GraphSettings)
AugmentationSettings = _component(settings.AugmentationSettings)
TrainingSettings = _component(settings.TrainingSettings)
SECTIONS = (GraphSettings, AugmentationSettings, TrainingSettings)


class TelescopeCuts(TelescopeComponent):
    """Cleaning thresholds and image cuts, by telescope type or id."""

    picture_threshold_pe = traits.FloatTelescopeParameter(
        default_value=Cuts.picture_threshold_pe, help="The upper tailcuts threshold."
    ).tag(config=True)
    boundary_threshold_pe = traits.FloatTelescopeParameter(
        default_value=Cuts.boundary_threshold_pe, help="The lower tailcuts threshold."
    ).tag(config=True)
    min_size_pe = traits.FloatTelescopeParameter(
        default_value=Cuts.min_size_pe, help="The least size of an image that counts."
    ).tag(config=True)
    max_local_distance_m = traits.FloatTelescopeParameter(
        default_value=Cuts.max_local_distance_m,
        help="The farthest that its centre of gravity may be from the camera's centre.",
    ).tag(config=True)

    def __call__(self, tel_id: int) -> Cuts:
        return Cuts(*(float(getattr(self, entry.name).tel[tel_id]) for entry in fields(Cuts)))
