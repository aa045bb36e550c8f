import numpy as np
import polars as pl
import pytest
from scipy import sparse

from bnm.errors import InputError
from bnm.io import ReadOptions, read_dataset, read_scores

MATRIX = np.arange(6, dtype=np.float32).reshape(3, 2)
ROWS = "id,x\na,1\nb,2\nc,3\n"


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["cat", "-1", "dog", ""], ["cat", None, "dog", None]),
        (["0", "1", "-1"], [0, 1, None]),
        (["-1", "1.0", ""], [-1, 1, None]),
    ],
)
def test_minus_one_in_a_label_column(cells, expected, read, values):
    assert values(read("x,label\n" + "".join(f"1,{cell}\n" for cell in cells)).labels) == expected


@pytest.mark.parametrize(
    ("data", "files", "expected"),
    [
        (ROWS, ["id,label\nc,-1\na,1\n"], [1, None, -1]),
        (ROWS, ["id,label\na,0\nb,1\nc,-1\n"], [0, 1, None]),
        (ROWS, ["id,label\na,cat\n\n", "ID;Label\nc;dog\na;Cat\n"], ["cat", None, "dog"]),
        (ROWS, ["label\ncat\n\ndog\n"], ["cat", None, "dog"]),
        ("id,x,label\na,1,0\nb,2,-1\nc,3,-1\n", ["id,label\nb,1\n"], [0, 1, None]),
        ("x\n1.5\n2\n", ["id,label\n1.0,cat\n"], [None, "cat"]),
        (ROWS, ["id,label,confidence,status\na,cat,1,given\nb,dog,0.9,accepted\n"], ["cat", None, None]),
    ],
)
def test_labels_files(data, files, expected, read, save, values):
    paths = [save(text, f"labels{i}.csv") for i, text in enumerate(files)]
    assert values(read(data, labels=paths).labels) == expected


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (ROWS, "id,label\na,cat\nz,dog\n", r"not in the data: 'z' \(row 1"),
        (ROWS, "id,label\na,cat\na,dog\n", "'a' is 'cat' in labels.csv and 'dog' in labels.csv"),
        (ROWS, "id,label\na,1\na,-1\n", "conflict"),
        ("id,x,label\na,1,cat\n", "id,label\na,dog\n", "'cat' in data.csv and 'dog' in labels.csv"),
        (ROWS, "label\ncat\n", "1 labels for 3 rows"),
        (ROWS, "key,label\nc,cat\nb,dog\na,cat\n", "needs the columns id and label"),
        (ROWS, "id,label,confidence,weight\na,cat,0.9,0.9\n", "guesses of an earlier run"),
        (",x\n1,0.5\n0,0.7\n", "id,label\n0,cat\n", "--id 'Unnamed: 0'"),
    ],
)
def test_bad_labels_files(data, labels, message, read, save):
    with pytest.raises(InputError, match=message):
        read(data, labels=save(labels, "labels.csv"))


def test_npy_is_mapped_read_only(tmp_path, values):
    np.save(tmp_path / "x.npy", MATRIX)
    np.save(tmp_path / "y.npy", [0, -1, 1])
    data = read_dataset(tmp_path / "x.npy", ReadOptions(labels=tmp_path / "y.npy"))
    assert isinstance(data.features, np.memmap) and not data.features.flags.writeable
    assert (data.ids.to_list(), values(data.labels)) == (["0", "1", "2"], [0, None, 1])


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "x.npy", np.array([{}, {}]))
    with pytest.raises(InputError, match="pickled"):
        read_dataset(tmp_path / "x.npy")


def test_npz_dense_and_sparse(tmp_path, values):
    np.savez(tmp_path / "dense.npz", X=MATRIX, y=["a", "", "b"], ids=[7, 8, 9], other=MATRIX + 1)
    data = read_dataset(tmp_path / "dense.npz")
    np.testing.assert_array_equal(data.features, MATRIX)
    assert (data.ids.to_list(), values(data.labels)) == (["7", "8", "9"], ["a", None, "b"])
    sparse.save_npz(tmp_path / "sparse.npz", sparse.coo_array(MATRIX))
    np.testing.assert_array_equal(read_dataset(tmp_path / "sparse.npz").features.toarray(), MATRIX)


def test_parquet_with_vectors_and_groups(tmp_path):
    pl.DataFrame({"v": MATRIX, "site": [1, 1, 2], "__index_level_0__": [5, 6, 7]}).write_parquet(tmp_path / "a.parquet")
    data = read_dataset(tmp_path / "a.parquet", ReadOptions(group="Site"))
    assert data.features.schema == {"v": pl.Array(pl.Float32, 2)}
    assert data.groups.to_list() == ["1", "1", "2"]
    assert data.labels.codes.tolist() == [-1, -1, -1]


def test_shards_join_in_the_order_of_their_numbers(save, tmp_path, values):
    save("x,label\n2,b\n", "tables/part-10.csv")
    save("x\n1.5\n", "tables/part-9.csv")
    save("", "tables/_SUCCESS")
    data = read_dataset(tmp_path / "tables")
    assert (data.features["x"].to_list(), values(data.labels)) == ([1.5, 2], [None, "b"])
    save("y\n1.5\n", "tables/part-11.csv")
    with pytest.raises(InputError, match="differ in 'x', 'y'"):
        read_dataset(tmp_path / "tables")

    (tmp_path / "arrays").mkdir()
    np.save(tmp_path / "arrays/0.npy", MATRIX[:1])
    np.save(tmp_path / "arrays/1.npy", MATRIX[1:])
    data = read_dataset(tmp_path / "arrays", ReadOptions(labels=save("id,label\n2,a\n", "arrays/labels.csv")))
    np.testing.assert_array_equal(data.features, MATRIX)
    assert values(data.labels) == [None, None, "a"]


@pytest.mark.parametrize(
    ("files", "held_out"),
    [
        ({"bus/1.jpg": "bus", "loose.PNG": None, "train/a/1.jpg": "train", "unlabeled/2.jpg": None}, {}),
        ({"labeled/cat/1.jpg": "cat", "unlabeled/day/2.jpg": None}, {"val/cat/3.jpg": "cat", "test/dog/4.jpg": "dog"}),
        ({"train/cat/1.jpg": "cat"}, {"test/cat/2.jpg": "cat"}),
    ],
)
def test_picture_folders(files, held_out, save, tmp_path, values):
    for name in (*files, *held_out, "notes.txt", "bus/._1.jpg"):
        save("", name)
    data = read_dataset(tmp_path)
    assert dict(zip(data.ids, values(data.labels), strict=True)) == files
    assert data.features[data.image[0]].to_list() == [str(tmp_path / name) for name in files]
    assert {part.ids[0]: values(part.labels)[0] for part in data.held_out.values()} == held_out


def test_picture_paths_start_from_the_tables_folder(read, save):
    picture = save("", "img/a.jpg")
    data = read("file,label\nimg\\a.jpg,cat\n,dog\n")
    assert (data.image, data.features["file"].to_list()) == (("file",), [str(picture), None])
    with pytest.raises(InputError, match="--image: no path"):
        read("file\ngone.jpg\n", image="file")


def test_scores_match_by_id_or_position(save, tmp_path):
    ids = pl.Series(["a", "b"])
    matrix, names = read_scores(save("id,cat,dog\nb,0.2,0.8\na,1,0\nz,0,1\n"), ids)
    assert (matrix.tolist(), names) == ([[1, 0], [0.2, 0.8]], ["cat", "dog"])
    assert read_scores(save("id,1,2\na,1,0\nb,0,1\n"), ids)[1] == ["1", "2"]
    matrix, names = read_scores(save("0.1,0.9\n0.6,0.4\n"), ids)
    assert (matrix.tolist(), names) == ([[0.1, 0.9], [0.6, 0.4]], None)
    np.save(tmp_path / "s.npy", MATRIX[:2])
    assert read_scores(tmp_path / "s.npy", ids)[0].tolist() == [[0, 1], [2, 3]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,cat,dog\na,1,0\n", "lacks the ids 'b'"),
        ("cat,dog\n1,0\n", r"shape \(1, 2\)"),
        ("cat,dog\n1,0\nNaN,1\n", "row 1"),
        ("cat,best\n1,cat\n0,dog\n", "none in 'best'"),
    ],
)
def test_bad_scores(text, message, save):
    with pytest.raises(InputError, match=message):
        read_scores(save(text), pl.Series(["a", "b"]))
