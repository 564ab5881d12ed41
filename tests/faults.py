"""Faults of real cameras, put into DL1 files with plain numpy and none of the package's code."""

import numpy as np
from ctapipe.io import read_table
from helpers import change_images, edited, make_observed

from ctapipe_gnn.demo.headers import library_subarray

NEAR = library_subarray().tel[1].camera.geometry.neighbor_matrix
DEAD, FILLED, STARS = [100, 101, 500], [300, 650], [200, 420, 777]
LIGHT = {1: 1.0, 2: 0.8, 3: 1.0, 4: 1.0}
GAIN, DELAY = np.random.default_rng(1).normal([[1], [0]], [[0.08], [0.6]], (2, 960))


def with_faults(source, name, *faults, observed=False):
    """Each fault changes the table of one of the four small telescopes."""
    rng = np.random.default_rng(0)

    def change(table, tel_id):
        if tel_id < 5:
            where = f"/simulation/event/telescope/images/tel_{tel_id:03d}"
            true = np.array(read_table(source, where)["true_image"])
            for fault in faults:
                fault(table, tel_id, true, rng)

    with edited(source, name) as file:
        change_images(file, change)
        if observed:
            make_observed(file)
    return file.filename


def dead_pixels(table, *_):
    for column in ("image", "peak_time"):
        for pixel in FILLED:
            table[column][:, pixel] = table[column][:, NEAR[pixel]].mean(axis=1)
    table["image"][:, DEAD] = 0


def stars(table, _, __, rng):
    table["image"][:, STARS] += rng.normal(0, 3, (len(table), len(STARS)))


def afterpulses(table, _, true, rng):
    table["image"] += (rng.random(true.shape) < 0.002) * rng.gamma(4, 2.5, true.shape)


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
