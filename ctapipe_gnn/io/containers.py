"""ctapipe's DL2 containers, with four more columns that a fair evaluation needs."""

import astropy.units as u
import numpy as np
from ctapipe import containers
from ctapipe.core import Container, Field

#: ctapipe 0.29 renamed the field, and with it the group in the file.
PARTICLE_TYPE_GROUP = (
    "particle_type"
    if "particle_type" in containers.ReconstructedContainer.fields
    else "classification"
)
#: by task: the field of ``event.dl2.stereo``, which is also the group in the file
GROUPS = {"particle_type": PARTICLE_TYPE_GROUP, "energy": "energy", "direction": "geometry"}

TELESCOPE_CONTAINERS: dict[str, type[Container]] = {
    "particle_type": containers.ParticleClassificationContainer,
    "energy": containers.ReconstructedEnergyContainer,
    "direction": containers.ReconstructedGeometryContainer,
}


def _extended(base: type[Container]) -> type[Container]:
    fields = dict(
        trained_on=Field(False, "the shower was used to train or validate the model"),
        size=Field(np.nan, "summed size of the images that pass the size cut, in p.e."),
        local_distance=Field(
            np.nan * u.m, "tightest local-distance cut that leaves enough images", unit=u.m
        ),
        noise=Field(np.nan, "mean pixel noise of the images that pass the size cut, in p.e."),
    )
    name = f"GNN{base.__name__}"
    # Bound in this module, so that events which hold one can be pickled.
    globals()[name] = type(Container)(name, (base,), dict(fields, __module__=__name__))
    return globals()[name]


SUBARRAY_CONTAINERS = {task: _extended(base) for task, base in TELESCOPE_CONTAINERS.items()}
