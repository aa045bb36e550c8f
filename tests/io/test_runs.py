import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from bnm.errors import InputError
from bnm.io import check_out, load_arrays, replacing_run, save_arrays


def run(out, tag, extra="extra.csv"):
    with replacing_run(out) as staging:
        for name in ("predictions.csv", extra):
            (staging / name).write_text(tag)
        save_arrays(staging / "model", {"tag": tag}, {"w": np.array([tag])})


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_run_replaces_its_own_files_and_keeps_the_users(save, tmp_path):
    out = tmp_path / "out"
    run(out, "first", "old.csv")
    save("mine", "out/notes.txt")
    save("mine", "out/model/card.md")
    run(out, "second")
    run(tmp_path / "fresh", "second")
    assert contents(out) == contents(tmp_path / "fresh") | {"notes.txt": b"mine", "model/card.md": b"mine"}


@pytest.mark.parametrize("name", ["predictions.csv", "model/weights.bin"])
def test_a_users_file_with_one_of_our_names_is_refused_up_front(name, save, tmp_path):
    save("mine", name)
    with pytest.raises(InputError, match="no BNM run wrote"):
        check_out(tmp_path)
    assert contents(tmp_path) == {name: b"mine"}


def test_a_users_file_is_safe_from_an_unusual_output(save, tmp_path):
    save("mine", "extra.csv")
    with pytest.raises(InputError, match=r"'extra\.csv'"):
        run(tmp_path, "first")
    assert contents(tmp_path) == {"extra.csv": b"mine"}


def test_inputs_are_refused_as_outputs(tmp_path):
    run(tmp_path, "first")
    for source in (tmp_path / "predictions.csv", tmp_path):
        with pytest.raises(InputError, match="would change the input"):
            check_out(tmp_path, [source])
    with pytest.raises(InputError, match="is a file"):
        check_out(tmp_path / "extra.csv")


def test_a_record_cannot_claim_files_outside_its_folder(save, tmp_path):
    mine = save("mine", "mine.txt")
    save(json.dumps({"format": "bnm-run", "version": 1, "files": ["../mine.txt", str(mine)]}), "out/.bnm-run.json")
    run(tmp_path / "out", "first")
    assert mine.read_text() == "mine"


def test_an_interruption_at_any_step_leaves_the_earlier_run(tmp_path, monkeypatch):
    out = tmp_path / "out"
    run(out, "first", "old.csv")
    before, rename, steps = contents(out), Path.replace, []

    def interrupt(source, target):
        steps.append(source)
        if len(steps) == stop:
            shutil.copytree(out, tmp_path / f"killed-{stop}")  # what kill -9 would leave
            raise KeyboardInterrupt
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", interrupt)
    for stop in range(1, 100):
        steps.clear()
        try:
            run(out, "second")
            break
        except KeyboardInterrupt:
            assert contents(out) == before
        killed = tmp_path / f"killed-{stop}"
        assert load_arrays(killed)[0] == {"tag": "first"}
        check_out(killed)
        assert contents(killed) == before
    assert stop > 10
    assert load_arrays(out)[0] == {"tag": "second"}


def test_runs_into_one_folder_do_not_mix(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda tag: run(tmp_path, tag), "abcd"))
    tag = load_arrays(tmp_path)[0]["tag"]
    assert (tmp_path / "predictions.csv").read_text() == (tmp_path / "extra.csv").read_text() == tag


def test_a_model_moves_and_loads_mapped(tmp_path):
    arrays = {"space/axes": np.eye(3, dtype=np.float32)[:, :2], "none": np.empty((0, 2)), "scalar": np.array(2.5)}
    save_arrays(tmp_path / "a", {"n": 1}, {"old": np.ones(2)})
    save_arrays(tmp_path / "a", {"n": 2}, arrays)
    manifest, loaded = load_arrays((tmp_path / "a").rename(tmp_path / "b"))
    assert manifest == {"n": 2}
    assert len(contents(tmp_path / "b")) == 4
    assert isinstance(loaded["space/axes"], np.memmap)
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.asarray(loaded[name]), array, strict=True)


def test_a_failed_save_leaves_the_earlier_model(tmp_path, monkeypatch):
    save_arrays(tmp_path, {}, {"a": np.ones(2)})
    before, real = contents(tmp_path), np.save

    def fill_disk(file, array, **flags):
        if array.size == 3:
            raise OSError("No space left on device")
        real(file, array, **flags)

    monkeypatch.setattr(np, "save", fill_disk)
    with pytest.raises(OSError, match="No space"):
        save_arrays(tmp_path, {}, {"a": np.zeros(2), "b": np.zeros(3)})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["photo.jpg", "manifest.json"])
def test_a_model_replaces_only_a_model(name, save, tmp_path):
    save("{}", name)
    with pytest.raises(InputError):
        save_arrays(tmp_path, {}, {"a": np.ones(2)})
    assert contents(tmp_path) == {name: b"{}"}


def test_missing_truncated_and_newer_models(tmp_path):
    with pytest.raises(InputError, match="no saved model"):
        load_arrays(tmp_path)
    save_arrays(tmp_path, {}, {"a": np.ones(100)})
    array, manifest = next(tmp_path.glob("*.npy")), tmp_path / "manifest.json"
    array.write_bytes(array.read_bytes()[:-8])
    with pytest.raises(InputError, match="cut short"):
        load_arrays(tmp_path)
    manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(InputError, match="newer BNM"):
        load_arrays(tmp_path)
