import json

import numpy as np
import pytest

from bnm.encode import restore_encoder
from bnm.encode.hub import locate, model_folder
from bnm.encode.sentences import ENGLISH
from bnm.errors import InputError


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Every test starts with an empty cache of its own."""
    monkeypatch.setenv("BNM_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def hub():
    """A function from a hub model's name to its folder, which skips the test if the model cannot be had."""

    def folder(name, weights="model.safetensors"):
        try:
            return model_folder(*locate(name, ""), "", [weights])
        except InputError as error:
            pytest.skip(f"the hub model {name} is not available: {error}")

    return folder


@pytest.fixture(scope="session")
def english(hub):
    return hub(ENGLISH, "onnx/model.onnx")


@pytest.fixture
def reloaded(tmp_path):
    """A function that takes an encoder through JSON and .npy files, with pickle forbidden."""

    def reload(encoder):
        state, arrays = encoder.state()
        for name, array in arrays.items():
            np.save(tmp_path / f"{name}.npy", array, allow_pickle=False)
        arrays = {name: np.load(tmp_path / f"{name}.npy", allow_pickle=False) for name in arrays}
        return restore_encoder(json.loads(json.dumps(state, allow_nan=False)), arrays)

    return reload


@pytest.fixture
def counter():
    """A progress callback that keeps each stage's total, which is the number of rows that had to be encoded."""

    class Counter(dict):
        def __call__(self, stage, done, total):
            assert 0 <= done <= total
            self[stage] = total

    return Counter()
