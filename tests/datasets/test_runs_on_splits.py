"""`bnm run SPLIT`, from files to files: the rows of val and test are scored, and take no part in learning."""

import json

import polars as pl
import pytest
from PIL import Image
from typer.testing import CliRunner

import bnm
from bnm.cli import app


def run(split, out, *flags):
    CliRunner().invoke(app, ["run", str(split), "--out", str(out), *flags], catch_exceptions=False)
    return pl.read_csv(out / "predictions.csv", infer_schema=False), json.loads((out / "summary.json").read_bytes())


def learned(out):
    """The model's arrays. Their files are named for their content."""
    return sorted(path.name for path in (out / "model").glob("*.npy"))


def check(source, spoil, folder, *flags):
    """The proof is that changing every held-out row beyond recognition changes nothing but the scores."""
    runs = []
    for name in ("first", "second"):
        split = bnm.split(source, per_class=4, val=0.2, duplicates="none", out=folder / name)
        runs.append(run(split.folder, folder / f"{name}-run", *flags, *["--score-test"] * len(runs)))
        spoil([*split.val.ids, *split.test.ids])
    (table, summary), (again, spoiled) = runs
    assert sorted(table["id"]) == sorted([*split.labeled.ids, *split.unlabeled.ids])
    assert sorted(table.filter(status="given")["id"]) == sorted(split.labeled.ids)
    assert table.equals(again) and learned(folder / "first-run") == learned(folder / "second-run") != []
    assert list(summary["held_out"]) == ["val"] and list(spoiled["held_out"]) == ["val", "test"]
    assert summary["held_out"]["val"] != spoiled["held_out"]["val"]


def test_a_table(table, tmp_path):
    def spoil(ids):
        rows, held = pl.read_csv(table, schema_overrides={"id": pl.String}), pl.col("id").is_in(ids)
        numbers = pl.when(~held).then(pl.col("a", "b")).otherwise(-3 * pl.col("a", "b"))
        rows.with_columns(numbers, site=pl.when(held).then(pl.lit("moon")).otherwise("site")).write_csv(table)

    check(table, spoil, tmp_path)


def test_pictures(photos, tmp_path):
    pytest.importorskip("torch")
    library = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    library.set_seed(0)
    library.ViTModel(library.ViTConfig(**sizes)).save_pretrained(tmp_path / "vit")
    library.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(tmp_path / "vit")

    def spoil(ids):
        for name in ids:
            Image.new("RGB", (96, 72), "white").save(photos / name)

    check(photos, spoil, tmp_path, "--encoder", str(tmp_path / "vit"))
