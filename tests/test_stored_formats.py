"""What an earlier release stored must open, and give what it gave. The fixtures are never written again."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import bnm

FIXTURES = Path(__file__).parent / "fixtures" / "models-1"
EXPECTED = json.loads((FIXTURES / "expected.json").read_text())


@pytest.mark.parametrize("name", ["auto", "large", "table", "classic", "scores"])
def test_a_stored_model_predicts_what_it_did(name, tmp_path):
    shutil.unpack_archive(FIXTURES / f"{name}.zip", tmp_path)
    rows = pl.DataFrame(EXPECTED["table_rows"]) if name == "table" else np.array(EXPECTED["X"])
    found = bnm.load(tmp_path).predict(rows, EXPECTED["new_scores"] if name == "scores" else None)
    np.testing.assert_allclose(found.proba, EXPECTED[name]["proba"], atol=1e-3)
    assert found.status.tolist() == EXPECTED[name]["status"]


@pytest.mark.parametrize(("change", "message"), [({"version": 99}, "[Uu]pgrade"), ({"model": {}}, "damaged")])
def test_a_newer_or_damaged_model_says_so(change, message, tmp_path):
    shutil.unpack_archive(FIXTURES / "auto.zip", tmp_path)
    manifest = tmp_path / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(bnm.InputError, match=message):
        bnm.load(tmp_path)
