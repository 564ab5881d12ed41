"""Faults of real cameras, put into DL1 files with plain numpy and none of the package's code."""

import numpy as np
from helpers import IMAGES, STEREO, edited, make_observed

from ctapipe_gnn.demo.headers import library_subarray

SCALES = dict(image=10, peak_time=100)
NEAR = library_subarray().tel[1].camera.geometry.neighbor_matrix
DEAD, FILLED, STARS = [100, 101, 500], [300, 650], [200, 420, 777]
LIGHT = {1: 1.0, 2: 0.8, 3: 1.0, 4: 1.0}
GAIN, DELAY = np.random.default_rng(1).normal([[1], [0]], [[0.08], [0.6]], (2, 960))


def with_faults(source, name, *faults, observed=False):
    """Each fault changes the columns of one of the four small telescopes."""
    rng = np.random.default_rng(0)

    with edited(source, name) as file:
        for tel_id in STEREO:
            table = file.get_node(f"{IMAGES}/tel_{tel_id:03d}")
            true = file.get_node(f"/simulation/event/telescope/images/{table.name}").col(
                "true_image"
            )
            rows = table[:]
            values = {name: rows[name] / scale for name, scale in SCALES.items()}
            for fault in faults:
                fault(values | dict(event_id=rows["event_id"]), tel_id, true, rng)
            for name, scale in SCALES.items():
                rows[name] = np.round(values[name] * scale)
            table[:] = rows
        if observed:
            make_observed(file)
    return file.filename


def dead_pixels(table, *_):
    for column in ("image", "peak_time"):
        for pixel in FILLED:
            table[column][:, pixel] = table[column][:, NEAR[pixel]].mean(axis=1)
    table["image"][:, DEAD] = 0


def stars(table, _, __, rng):
    table["image"][:, STARS] += rng.normal(0, 3, (len(table["image"]), len(STARS)))


def afterpulses(table, _, true, rng):
    table["image"] += (rng.random(true.shape) < 0.0004) * rng.gamma(4, 2.5, true.shape)


def miscalibration(table, *_):
    table["image"] *= GAIN
    table["peak_time"] += DELAY


def dim_mirror(table, tel_id, true, rng):
    table["image"] -= rng.binomial(true, 1 - LIGHT[tel_id])


def blur(table, _, true, rng):
    moved = rng.binomial(true, 0.15)
    image, pixel = (np.repeat(each, moved[moved > 0]) for each in np.nonzero(moved))
    place = (rng.random(len(pixel)) * NEAR.sum(axis=1)[pixel]).astype(int)
    np.add.at(table["image"], (image, np.argsort(~NEAR, axis=1)[pixel, place]), 1)
    table["image"] -= moved
