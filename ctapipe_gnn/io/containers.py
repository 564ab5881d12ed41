"""ctapipe's DL2 containers, with further columns that a fair evaluation needs."""

from collections.abc import Sequence

import astropy.units as u
import numpy as np
from ctapipe import containers
from ctapipe.core import Container, Field

#: by task: the field of ``event.dl2.stereo``, which is also the group in the file
GROUPS = {"particle_type": "particle_type", "energy": "energy", "direction": "geometry"}

_CTAPIPES = {
    "particle_type": containers.ParticleClassificationContainer,
    "energy": containers.ReconstructedEnergyContainer,
    "direction": containers.ReconstructedGeometryContainer,
}
EXTRAS = dict(
    trained_on=Field(False, "the shower was used to train or validate the model"),
    size=Field(np.nan, "summed size of the images that pass the size cut, in p.e."),
    local_distance=Field(
        np.nan * u.m, "tightest local-distance cut that leaves enough images", unit=u.m
    ),
    noise=Field(np.nan, "mean pixel noise of the images that pass the size cut, in p.e."),
    mismatch=Field(False, "outside what the model was trained for; valid on request only"),
)
#: All of ctapipe's three containers have these, and TableLoader numbers columns that clash.
SHARED_FIELDS = ("is_valid", "goodness_of_fit", "telescopes")


def _derive(name: str, base: type[Container], **fields: Field) -> type[Container]:
    # Bound in this module, so that events which hold one can be pickled.
    globals()[name] = type(Container)(name, (base,), dict(fields, __module__=__name__))
    return globals()[name]


def _further(base: type[Container]) -> type[Container]:
    """The shared fields stay as attributes, which ctapipe's writer does not see."""
    cls = _derive(f"Further{base.__name__}", base)
    cls.fields = {name: field for name, field in base.fields.items() if name not in SHARED_FIELDS}
    return cls


_FIRST = {task: _derive(f"GNN{cls.__name__}", cls, **EXTRAS) for task, cls in _CTAPIPES.items()}
_FURTHER = {task: _further(cls) for task, cls in _CTAPIPES.items()}
OURS = (*_FIRST.values(), *_FURTHER.values())


def containers_for(tasks: Sequence[str], of_telescope: bool = False) -> dict[str, type[Container]]:
    """By task. The columns that all tasks have in common stand in the first one's table alone."""
    first = (_CTAPIPES if of_telescope else _FIRST)[tasks[0]]
    return {task: first if task == tasks[0] else _FURTHER[task] for task in tasks}
