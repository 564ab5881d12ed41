"""Runs of the shower library as `Events`, without a file in between."""

import numpy as np
from scipy.spatial import cKDTree

from ctapipe_gnn.core.ragged import pointers, spans
from ctapipe_gnn.data.events import Events, blank_records
from ctapipe_gnn.data.layout import Cuts, Layout, Telescope, TelescopeType, neighbour_table
from ctapipe_gnn.demo import layout as array
from ctapipe_gnn.demo.showers import measure, read_run

SELECTIONS = {"stereo": (1, 2, 3, 4), "mono": (5,), "hybrid": (1, 2, 3, 4, 5)}


def library_layout(tel_ids):
    types = {}
    for name, camera in array.CAMERAS.items():
        pixels = array.pixel_positions(name)
        pairs = cKDTree(pixels).query_pairs(1.2 * array.PITCH, output_type="ndarray")
        neighbours = neighbour_table(*np.concatenate([pairs, pairs[:, ::-1]]).T, len(pixels))
        focal_length = camera.focal_length
        types[name] = TelescopeType(
            name, pixels, neighbours, focal_length, focal_length, camera.mirror_area
        )
    return Layout(
        tuple(
            Telescope(
                n, types[tel.camera], (tel.x, tel.y, 0.0), Cuts(min_size_pe=80 if n == 5 else 60)
            )
            for n, tel in array.TELESCOPES.items()
            if n in tel_ids
        )
    )


def library_events(path, layout, nsb=1.0, efficiency=1.0, dead=0.0):
    run = read_run(path)
    triggered = run.triggered[:, layout.tel_ids - 1]
    event, telescope = np.nonzero(triggered)
    ptr = pointers(layout.n_pixels[telescope])
    charge, time = np.empty((2, ptr[-1]), np.float32)
    for number, tel_type in enumerate(layout.types):
        light, rng = run.light[tel_type.name], np.random.default_rng([run.obs_id, number])
        _, charges, times = measure(
            light, nsb * array.CAMERAS[tel_type.name].nsb_pe, efficiency, rng
        )
        charges[:, rng.random(charges.shape[1]) < dead] = 0
        starts = ptr[:-1][layout.type_index[telescope] == number]
        pixels = spans(starts, np.full(len(starts), len(tel_type.pixels)))
        used = np.isin(light.tel_ids, layout.tel_ids)
        charge[pixels], time[pixels] = charges[used].round(1).ravel(), times[used].ravel()

    records = blank_records(len(run.events))
    names = dict(primary_id="primary", energy_tev="energy", alt_deg="alt", az_deg="az")
    for field, column in dict(names, obs_id="obs_id", event_id="event_id").items():
        records[field] = run.events[column]
    pointing = np.tile(np.deg2rad([array.ALTITUDE_DEG, array.AZIMUTH_DEG]), (len(event), 1))
    image_ptr = pointers(triggered.sum(axis=1))
    return Events(layout, records, ~triggered, image_ptr, telescope, pointing, charge, time)
