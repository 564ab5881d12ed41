import json
from pathlib import Path

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from ctapipe_gnn import InputError, load_model, model_file, score_file


def rewritten(path, **changes):
    """A file with other metadata and a checksum that fits them."""
    arrays = safetensors.numpy.load_file(path)
    with safetensors.safe_open(path, "numpy") as file:
        values = json.loads(file.metadata()["ctapipe_gnn"]) | changes
    del values["sha256"]
    values["sha256"] = model_file._digest(values, arrays)
    safetensors.numpy.save_file(arrays, "changed.safetensors", {"ctapipe_gnn": json.dumps(values)})
    return "changed.safetensors"


@pytest.mark.parametrize("name", ["stereo", "edgeconv"])
def test_saving_a_loaded_model_gives_the_same_bytes(models, name):
    model_file.save_model(load_model(models(name)), "again.safetensors")
    assert Path("again.safetensors").read_bytes() == models(name).read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-100],
        lambda data: data[:-9000] + bytes([data[-9000] ^ 1]) + data[-8999:],
        lambda data: (2**60).to_bytes(8, "little") + data[8:],
        lambda data: safetensors.numpy.save({"weight": np.ones(3)}),
    ],
)
def test_damaged_and_foreign_files(model, damage):
    Path("bad.safetensors").write_bytes(damage(model.read_bytes()))
    with pytest.raises(InputError, match="damaged or not a ctapipe_gnn model"):
        load_model("bad.safetensors")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(format_version=3), "Upgrade ctapipe_gnn"),
        (dict(options=dict(pixel_width=10**9)), "must be from 0 to"),
        (dict(options=dict(pixel_layers=5000)), "must be from 0 to"),
        (dict(options=dict(pixel_width=8000, pixel_layers=64)), "weights; the limit"),
        (dict(graph_settings=dict(k=10**9)), "greater than 32"),
        (dict(architecture="os.system"), "Unknown architecture"),
    ],
)
def test_newer_and_absurd_models(model, changes, words):
    with pytest.raises(InputError, match=words):
        load_model(rewritten(model, **changes))


@pytest.mark.filterwarnings("ignore:The pixel noise")
@pytest.mark.parametrize("name", ["showernet", "tagconv", "edgeconv"])
def test_models_of_format_1_keep_their_scores(name):
    """Every later release must pass this on the files as they are."""
    folder = Path(__file__).parent / "format_1"
    found = score_file(folder / f"{name}.safetensors", folder / "events.dl1.h5")
    for column, expected in json.loads((folder / f"{name}.json").read_text()).items():
        np.testing.assert_allclose(found[column], np.array(expected, float), rtol=1e-4, atol=1e-4)
