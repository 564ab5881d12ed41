"""The features against arithmetic on ctapipe's own results, and what mirroring does to them."""

from dataclasses import replace

import astropy.units as u
import numpy as np
import pytest
from ctapipe.image import dilate, hillas_parameters, leakage_parameters, tailcuts_clean

import ctapipe_gnn
from ctapipe_gnn.config.settings import GraphSettings
from ctapipe_gnn.data.layout import Layout
from ctapipe_gnn.graphs.features import LATTICE_NAMES, FeatureNames
from ctapipe_gnn.graphs.lattice import LatticeGraphBuilder
from ctapipe_gnn.io.instrument import layouts_of
from ctapipe_gnn.io.opening import open_input
from ctapipe_gnn.model_file import save_model
from ctapipe_gnn.networks import build_network

BUILDER = LatticeGraphBuilder(False, GraphSettings())
DEG_PER_M = np.rad2deg(1 / 15)


def squash(value):
    return value / np.sqrt(1 + np.abs(value))


@pytest.fixture(scope="module")
def built(run):
    with open_input(run) as reader:
        [(events, _)] = reader.chunks(layouts_of(reader.subarray, [1, 2, 3, 4])[0])
    inspected = BUILDER.inspect(events)
    return inspected, BUILDER.build(inspected, inspected.selection.passed), reader.subarray


def test_features_of_nodes_and_images(built):
    inspected, graphs, subarray = built
    events, geometry = inspected.events, subarray.tel[1].camera.geometry
    xy = np.c_[geometry.pix_x.value, geometry.pix_y.value] * DEG_PER_M
    for graph, index in enumerate(inspected.images_of(inspected.selection.passed)[:20]):
        charge, time = (values.reshape(-1, 960)[index] for values in (events.charge, events.time))
        nodes, mask = (
            graphs.nodes.part(slice(graph, graph + 1)),
            tailcuts_clean(geometry, charge, 7, 4),
        )
        hillas, quiet = (
            hillas_parameters(geometry[mask], charge[mask]),
            charge[~dilate(geometry, mask)],
        )
        noise = np.sqrt(2 * np.mean((quiet - quiet.mean()).clip(max=0) ** 2))
        length, width = (
            np.hypot(x.value, 0.042 / 12**0.5) * DEG_PER_M for x in (hillas.length, hillas.width)
        )
        image = dict(zip(LATTICE_NAMES.image, graphs.per_graph["image_x"][graph]))
        expected = dict(
            log_light=np.log(hillas.intensity / 108),
            log_n_pixels=np.log(mask.sum()),
            log_length=np.log(length),
            log_width=np.log(width),
            leakage=np.sqrt(leakage_parameters(geometry, charge, mask).intensity_width_1),
            log_concentration=np.log(charge[mask].max() / hillas.intensity),
            cog_distance=hillas.r.value * DEG_PER_M / np.hypot(*xy.T).max(),
            log_noise=np.log(noise),
            log_pixel_size=np.log(0.042 * DEG_PER_M),
            cos_zenith=np.cos(20 * u.deg).value,
        )
        assert {name: image[name] for name in expected} == pytest.approx(expected, abs=0.02)

        node, pixel, psi = (
            dict(zip(LATTICE_NAMES.node, nodes.x.T)),
            nodes.pixel,
            hillas.psi.to_value(u.rad),
        )
        offset = xy[pixel] - np.array([hillas.x.value, hillas.y.value]) * DEG_PER_M
        along, across = offset @ [np.cos(psi), np.sin(psi)], offset @ [-np.sin(psi), np.cos(psi)]
        side = np.sign(along @ node["along"])
        near = geometry.neighbor_matrix[pixel]
        expected = dict(
            log_charge=np.log1p(charge[pixel].clip(0)),
            in_mask=mask[pixel],
            along=squash(side * along / 0.2),
            across=squash(side * across / 0.1),
            along_in_lengths=squash(side * along / length),
            neighbour_charge=(near @ charge + 8).clip(0) ** 0.25,
            darkest_neighbour=squash(
                np.minimum(np.where(near, charge, 1e9).min(axis=1), charge[pixel]) / noise
            ),
            on_border=geometry.get_border_pixel_mask(1)[pixel],
            time=squash(time[pixel] - np.average(time[mask], weights=charge[mask])),
        )
        for name, values in expected.items():
            np.testing.assert_allclose(node[name], values, atol=0.03, err_msg=name)


@pytest.mark.parametrize(("near_least", "far_least"), [(2.2, 8.0), (1.6, 4.5)])
def test_nodes_are_the_pixels_that_stand_out_of_the_noise(built, near_least, far_least):
    inspected, _, subarray = built
    (events, cleaned, selection), geometry = inspected, subarray.tel[1].camera.geometry
    settings = GraphSettings(node_threshold=near_least, faint_threshold=far_least)
    nodes = LatticeGraphBuilder(False, settings).build(inspected, selection.passed).nodes
    n_far = 0
    for graph, index in enumerate(inspected.images_of(selection.passed)[:20]):
        charge, time = (values.reshape(-1, 960)[index] for values in (events.charge, events.time))
        mask = is_near = tailcuts_clean(geometry, charge, 7, 4)
        for _ in range(settings.rings):
            is_near = dilate(geometry, is_near)
        excess = (charge - cleaned.pedestal[index]) / cleaned.noise[index]
        in_time = geometry.neighbor_matrix / (1 + ((time - time[:, None]) / 1.5) ** 4)
        is_supported = excess + in_time @ (excess - 0.5).clip(0) > far_least
        expected = mask | ((excess > near_least) & (is_near | is_supported))
        assert nodes.part(slice(graph, graph + 1)).pixel.tolist() == expected.nonzero()[0].tolist()
        n_far += np.sum(expected & ~is_near)
    assert n_far


def test_features_of_pairs(built):
    inspected, graphs, _ = built
    size = inspected.cleaned.size[inspected.images_of(inspected.selection.passed)]
    own, column = np.nonzero(graphs.per_graph["partner"][:, 1:] >= 0)
    other, pair = (
        graphs.per_graph["partner"][own, column + 1],
        graphs.per_graph["pair_x"][own, column + 1],
    )
    pair, places = dict(zip(LATTICE_NAMES.pair, pair.T)), inspected.events.layout.arrays.position
    sight = [np.sin(np.deg2rad(20)), 0, np.cos(np.deg2rad(20))]
    baseline = np.cross(places[graphs.telescope[other]] - places[graphs.telescope[own]], sight)
    np.testing.assert_allclose(
        pair["baseline"], squash(np.linalg.norm(baseline, axis=1) / 100), atol=1e-4
    )
    np.testing.assert_allclose(
        pair["log_size_ratio"], squash(np.log(size[other] / size[own])), atol=1e-4
    )


def test_mirroring_gives_the_graphs_of_the_mirrored_array(built):
    inspected, _, _ = built
    events, passed = inspected.events, inspected.selection.passed
    camera = replace(events.layout.types[0], pixels=events.layout.types[0].pixels * [1, -1])
    telescopes = [
        replace(tel, type=camera, position=np.multiply(tel.position, [1, -1, 1]))
        for tel in events.layout.telescopes
    ]
    expected = BUILDER.build(
        BUILDER.inspect(replace(events, layout=Layout(tuple(telescopes)))), passed
    )
    found = BUILDER.build(inspected, passed, np.ones(len(events), bool))
    for name in ("x", "edge_attr"):
        np.testing.assert_allclose(
            getattr(found.nodes, name), getattr(expected.nodes, name), atol=1e-4
        )
    for name in ("image_x", "pair_x"):
        np.testing.assert_allclose(found.per_graph[name], expected.per_graph[name], atol=2e-3)
    np.testing.assert_allclose(
        found.per_graph["frame"], expected.per_graph["frame"] * [1, -1], atol=1e-4
    )


def test_a_model_keeps_its_own_choice_of_features(model, run):
    """Such as that of a release with fewer features."""
    loaded = ctapipe_gnn.load_model(model)
    features = FeatureNames(
        LATTICE_NAMES.node[::-1][1:], LATTICE_NAMES.image[:-3], LATTICE_NAMES.pair[2:]
    )
    loaded.builder = replace(loaded.builder, features=features)
    loaded.network = build_network("showernet", 4, loaded.heads, loaded.options, features)
    save_model(loaded, "fewer.safetensors")
    found, expected = (ctapipe_gnn.score_file(each, run) for each in ("fewer.safetensors", loaded))
    assert found["GNN_is_valid"].any()
    np.testing.assert_array_equal(found["GNN_prediction"], expected["GNN_prediction"])
