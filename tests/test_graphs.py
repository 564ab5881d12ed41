"""Cleaning against ctapipe, edges against brute force, on random images."""

from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from ctapipe.image import dilate, hillas_parameters, tailcuts_clean
from ctapipe.instrument import CameraGeometry, SubarrayDescription
from ctapipe.io import EventSource
from torch_geometric.data import Batch

from ctapipe_gnn import event_graphs
from ctapipe_gnn.config.settings import GraphSettings
from ctapipe_gnn.data.events import Events, blank_records
from ctapipe_gnn.data.layout import Cuts, Layout, Telescope, TelescopeType, neighbour_table
from ctapipe_gnn.demo.layout import PITCH, pixel_positions
from ctapipe_gnn.graphs.cleaning import Cleaning, clean
from ctapipe_gnn.graphs.shapes import measure_shapes
from ctapipe_gnn.graphs.styles import BUILDERS
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input


def geometry_of(shape):
    if shape == "square":
        return CameraGeometry.make_rectangular(22, 22)
    x, y = pixel_positions("HESS-I").T * u.m
    area = np.full(len(x), PITCH**2 * 0.866) * u.m**2
    ids = np.arange(len(x))
    return CameraGeometry(
        name="h", pix_id=ids, pix_x=x, pix_y=y, pix_area=area, pix_type="hexagonal"
    )


def type_of(geometry):
    pixels = np.column_stack([geometry.pix_x.value, geometry.pix_y.value])
    neighbours = neighbour_table(*geometry.neighbor_matrix_sparse.nonzero(), len(pixels))
    return TelescopeType(geometry.name, pixels, neighbours, 15.0, 15.0, 100.0)


def random_images(tel_type, n, seed):
    """Noise, blobs and lone pixels, rounded so that many charges equal a threshold."""
    rng = np.random.default_rng(seed)
    images = rng.normal(0, rng.uniform(0.5, 2.5, (n, 1)), (n, len(tel_type.pixels)))
    for image in images:
        for centre in rng.choice(tel_type.pixels, rng.integers(0, 4)):
            distance = np.hypot(*(tel_type.pixels - centre).T) / tel_type.pitch
            image += rng.uniform(5, 60) * np.exp(-((distance / rng.uniform(0.5, 3)) ** 2))
    return np.round(images).astype(np.float32)


def mono_events(tel_type, images, cuts=None):
    n, layout = (
        len(images),
        Layout((Telescope(1, tel_type, (0, 0, 0), cuts or Cuts(min_size_pe=1)),)),
    )
    time = np.random.default_rng(0).random(images.size, np.float32)
    per_image = np.arange(n + 1), np.zeros(n, int), np.full((n, 2), 1.0)
    return Events(
        layout, blank_records(n), np.zeros((n, 1), bool), *per_image, images.flatten(), time
    )


def build(tel_type, images, style="knn", **settings):
    builder = BUILDERS[style](True, GraphSettings(**settings), sigma=0.5)
    inspected = builder.inspect(mono_events(tel_type, images))
    return builder.build(inspected, inspected.selection.passed), images[inspected.selection.passed]


def assert_masks_equal_ctapipes(geometry, tel_type, picture, boundary, n=40):
    images = random_images(tel_type, n, seed=picture)
    cleaned = clean(mono_events(tel_type, images, Cuts(picture, boundary)), Cleaning(4))
    assert (cleaned.size > 0).any()
    for image, ring, size in zip(images, cleaned.ring.reshape(images.shape), cleaned.size):
        mask = tailcuts_clean(geometry, image, picture, boundary)
        assert size == image[mask].sum()
        for number in range(5):
            assert np.array_equal(ring <= number, mask)
            mask = dilate(geometry, mask)


@pytest.mark.parametrize("shape", ["hexagonal", "square"])
@pytest.mark.parametrize(("picture", "boundary"), [(7, 4), (4, 2), (10, 10), (3, 5)])
def test_masks_equal_ctapipes(shape, picture, boundary):
    geometry = geometry_of(shape)
    assert_masks_equal_ctapipes(geometry, type_of(geometry), picture, boundary)


@pytest.mark.parametrize("shape", ["hexagonal", "square"])
@pytest.mark.parametrize(("rings", "k"), [(4, 6), (0, 6), (1, 12)])
def test_edges_equal_brute_force_however_positions_are_rounded(shape, rings, k):
    geometry = geometry_of(shape)
    exact = type_of(geometry)
    rounded = replace(exact, pixels=exact.pixels.round(6).astype(np.float32).astype(float))
    graphs, images = build(rounded, random_images(exact, 25, seed=k + rings), rings=rings, k=k)
    assert len(images) > 10
    for number, image in enumerate(images):
        nodes, mask = (
            graphs.nodes.part(slice(number, number + 1)),
            tailcuts_clean(geometry, image, 7, 4),
        )
        for _ in range(rings):
            mask = dilate(geometry, mask)
        pixels = np.flatnonzero(mask & (image >= 0))
        xy = exact.pixels[pixels]
        np.testing.assert_allclose(nodes.x, np.c_[xy, np.log10(image[pixels] + 1) / 0.5], atol=1e-5)
        distance = np.linalg.norm(xy[:, None] - xy, axis=2).round(9)
        nearest = np.argsort(distance, axis=1, kind="stable")[:, : k + 1]
        expected = {(source, node) for node, row in enumerate(nearest) for source in row}
        assert sorted(map(tuple, nodes.edge_index.T)) == sorted(expected)


def test_fixed_graph_has_every_pixel():
    tel_type = type_of(geometry_of("square"))
    graphs, images = build(tel_type, random_images(tel_type, 6, 0), fixed_graph=True)
    assert np.array_equal(np.diff(graphs.nodes.node_ptr), [484] * len(images))
    np.testing.assert_allclose(
        graphs.nodes.x[:, 2], np.log10(images.clip(0) + 1).ravel() * 2, atol=1e-5
    )


@pytest.mark.parametrize("shape", ["hexagonal", "square"])
def test_default_graphs_hold_the_mask_and_join_lattice_neighbours(shape):
    geometry = geometry_of(shape)
    graphs, images = build(type_of(geometry), random_images(type_of(geometry), 15, 1), "lattice")
    assert np.isfinite(graphs.nodes.x).all() and np.isfinite(graphs.per_graph["image_x"]).all()
    for number, image in enumerate(images):
        nodes = graphs.nodes.part(slice(number, number + 1))
        in_mask = nodes.x[:, graphs.feature_names.index("in_mask")] > 0
        assert np.array_equal(
            nodes.pixel[in_mask], np.flatnonzero(tailcuts_clean(geometry, image, 7, 4))
        )
        expected = np.argwhere(geometry.neighbor_matrix[np.ix_(nodes.pixel, nodes.pixel)])
        assert sorted(map(tuple, nodes.edge_index.T)) == sorted(map(tuple, expected))


def test_shapes_agree_with_hillas_parameters():
    geometry = geometry_of("hexagonal")
    events = mono_events(type_of(geometry), images := random_images(type_of(geometry), 20, 2))
    cleaned = clean(events, Cleaning(3))
    lit = np.flatnonzero(cleaned.size > 100)
    shapes = measure_shapes(events.layout.arrays, events.images, cleaned, lit, True)
    assert len(lit) > 5
    for shape, image, distance in zip(shapes, images[lit], cleaned.local_distance[lit]):
        mask = tailcuts_clean(geometry, image, 7, 4)
        hillas, metres = hillas_parameters(geometry[mask], image[mask]), np.deg2rad(15)
        assert distance == pytest.approx(hillas.r.value)
        assert shape["cog"] * metres == pytest.approx(hillas.x.value + 1j * hillas.y.value)
        assert shape["length"] * metres == pytest.approx(
            np.hypot(hillas.length.value, PITCH / 12**0.5)
        )
        assert shape["axis"] ** 2 == pytest.approx(
            np.exp(2j * hillas.psi.to_value(u.rad)), abs=1e-5
        )


@pytest.mark.parametrize("min_images", [1, 2, 3])
def test_selection_follows_each_telescopes_cuts(run, min_images):
    def cuts(tel_id, _=None):
        return Cuts(9, 5, 200) if tel_id == 5 else Cuts(max_local_distance_m=0.525)

    with open_input(run) as reader:
        layout = layouts_of(reader.subarray, cuts=cuts)[0]
        [chunk] = reader.chunks(layout)
    builder = BUILDERS["knn"](False, GraphSettings(min_images=min_images))
    expected = []
    with EventSource(run) as source:
        for event in source:
            n_good = 0
            for tel_id, camera in event.dl1.tel.items():
                geometry, own = source.subarray.tel[tel_id].camera.geometry, cuts(tel_id)
                mask = tailcuts_clean(
                    geometry, camera.image, own.picture_threshold_pe, own.boundary_threshold_pe
                )
                if camera.image[mask].sum() >= own.min_size_pe:
                    centre = hillas_parameters(geometry[mask], camera.image[mask]).r.value
                    n_good += centre <= own.max_local_distance_m
            expected.append(n_good >= min_images)
    assert 0 < sum(expected) < len(expected)
    assert builder.inspect(chunk.events).selection.passed.tolist() == expected


def test_event_graphs_are_pyg_objects_with_a_zero_node_for_silence(run):
    with EventSource(run) as source:
        event = next(event for event in source if len(event.dl1.tel) == 3)
        graphs = event_graphs(event, source.subarray, architecture="tagconv")
        lattice = event_graphs(event, source.subarray)
    assert list(graphs) == [1, 2, 3, 4, 5]
    assert Batch.from_data_list(list(graphs.values())).validate()
    assert set(lattice) <= set(event.dl1.tel) and all(g.validate() for g in lattice.values())
    for tel_id in set(graphs) - set(event.dl1.tel):
        assert graphs[tel_id].x.tolist() == [[0, 0, 0]]
        assert graphs[tel_id].edge_index.tolist() == [[0], [0]]


def test_graphs_on_seven_real_cameras(real_files):
    path = real_files / "calib_7_cameras.simtel.gz"
    subarray = SubarrayDescription.read(path, focal_length_choice="EQUIVALENT")
    by_name = {tel.type.name: tel for tel in layouts_of(subarray)[0].telescopes}
    assert len(by_name) == 7
    for telescope in by_name.values():
        geometry = subarray.tel[telescope.tel_id].camera.geometry
        assert_masks_equal_ctapipes(geometry, telescope.type, 7, 4, n=6)
        for style in ("knn", "lattice"):
            graphs, _ = build(telescope.type, random_images(telescope.type, 6, 3), style)
            assert len(graphs.nodes.source) and np.isfinite(graphs.nodes.x).all()
