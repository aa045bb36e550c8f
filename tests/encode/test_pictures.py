import shutil
import weakref

import numpy as np
import polars as pl
import pytest
from PIL import Image

from bnm.encode import EncodeOptions, fit_encoder, pictures
from bnm.encode.pictures import open_picture
from bnm.errors import InputError

RED, BLUE, WHITE = (255, 0, 0), (0, 0, 255), (255, 255, 255)


@pytest.fixture
def flag():
    """48 wide and 32 high: red on the left, blue on the right."""
    picture = Image.new("RGB", (48, 32), RED)
    picture.paste(BLUE, (24, 0, 48, 32))
    return picture


@pytest.fixture
def paths(tmp_path):
    rng = np.random.default_rng(0)
    files = [tmp_path / f"{number}.png" for number in range(20)]
    for file in files:
        Image.fromarray(rng.integers(0, 256, (6, 9, 3), np.uint8)).resize((90, 60)).save(file)
    return files


@pytest.fixture(scope="module")
def library():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.fixture(scope="module")
def tiny(library, tmp_path_factory):
    """A small ViT saved as a classifier, so that its pooling layer has no weights."""
    folder = tmp_path_factory.mktemp("vit")
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32}
    library.ViTForImageClassification(library.ViTConfig(**sizes)).save_pretrained(folder)
    library.ViTImageProcessorPil(size={"height": 32, "width": 32}).save_pretrained(folder)
    return folder


def assert_sides(path, left, right):
    picture = open_picture(path)
    assert picture.mode == "RGB" and picture.size == (48, 32)
    assert np.allclose([picture.getpixel((4, 16)), picture.getpixel((44, 16))], [left, right], atol=8)


def test_exif_rotation_is_undone(flag, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    flag.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif)
    assert_sides(tmp_path / "a.jpg", RED, BLUE)


def test_cmyk_and_grey_of_8_and_16_bits(flag, tmp_path):
    flag.convert("CMYK").save(tmp_path / "cmyk.jpg")
    assert_sides(tmp_path / "cmyk.jpg", RED, BLUE)
    grey = np.repeat([[51] * 24 + [255] * 24], 32, axis=0)
    for array in (grey.astype(np.uint8), (grey * 257).astype(np.uint16)):
        Image.fromarray(array).save(tmp_path / "grey.png")
        assert_sides(tmp_path / "grey.png", (51, 51, 51), WHITE)


@pytest.mark.parametrize("name", ["a.png", "a.gif"])
def test_transparency_is_white_whatever_colour_it_hides(flag, tmp_path, name):
    flag = flag.convert("RGBA")
    flag.paste((*BLUE, 0), (24, 0, 48, 32))
    flag.save(tmp_path / name)
    assert_sides(tmp_path / name, RED, WHITE)


def test_a_thin_strip_is_cut(tmp_path):
    Image.new("RGB", (50_000, 2)).save(tmp_path / "strip.png")
    assert open_picture(tmp_path / "strip.png").size == (32, 2)


def reference(library, folder, paths):
    processor = library.AutoImageProcessor.from_pretrained(folder, backend="pil")
    inputs = processor([Image.open(path) for path in paths], return_tensors="pt")
    tokens = library.AutoModel.from_pretrained(folder)(**inputs).last_hidden_state[:, 0].detach().numpy()
    return tokens / np.linalg.norm(tokens, axis=1, keepdims=True)


def test_the_default_matches_the_reference(library, hub, paths):
    expected = reference(library, hub(pictures.DEFAULT), paths[:2])
    encoded = fit_encoder(paths[:2])[1]
    assert encoded.kind == "embedding" and encoded.columns[0].detail == pictures.DEFAULT
    assert np.allclose(encoded.vectors, expected, atol=1e-4)


def test_an_untrained_pooling_layer_is_not_used(library, tiny, paths):
    vectors = fit_encoder(paths, EncodeOptions(encoder=tiny))[1].vectors
    assert np.allclose(vectors, reference(library, tiny, paths), atol=1e-4)


def test_a_device_gives_the_same_vectors(library, tiny, paths):
    paths[0].write_bytes(b"not a picture")
    vectors = fit_encoder(paths, EncodeOptions(encoder=tiny, device="cpu"))[1].vectors
    assert not vectors[0].any() and np.allclose(vectors[1:], reference(library, tiny, paths[1:]), atol=1e-4)
    with pytest.raises(InputError, match="device is 'abacus'"):
        fit_encoder(paths, EncodeOptions(encoder=tiny, device="abacus", cache=False))


def test_unreadable_pictures_keep_their_rows(tiny, paths, tmp_path):
    paths[1].write_bytes(b"not a picture")
    paths[2].write_bytes(paths[2].read_bytes()[:200])
    paths[3].unlink()
    encoded = fit_encoder([*paths[:5], None, tmp_path, paths[5]], EncodeOptions(encoder=tiny))[1]
    assert np.flatnonzero(encoded.usable).tolist() == [0, 4, 7] and not encoded.vectors[~encoded.usable].any()
    assert "5 of 8 pictures" in encoded.notes[0] and "1.png" in encoded.notes[0]
    with pytest.raises(InputError, match="no picture that can be read"):
        fit_encoder(paths[1:3], EncodeOptions(encoder=tiny))


def test_a_picture_past_the_limit_is_named_and_never_decoded(tiny, paths):
    # Only a header, which claims 400 megapixels.
    paths[1].write_bytes(b"P5 20000 20000 255\n")
    encoded = fit_encoder(paths[:3], EncodeOptions(encoder=tiny))[1]
    assert encoded.usable.tolist() == [True, False, True]
    assert "1.png' exceed the limit of 178 megapixels" in encoded.notes[1]
    assert 2 * Image.MAX_IMAGE_PIXELS // 10**6 == 178


def test_paths_that_lead_nowhere_are_not_read_as_text(tmp_path):
    for given in (
        ["a.jpg", "b.jpg"],
        ["my cat at home.jpg", "a dog on grass.jpg"],
        pl.DataFrame({"f": ["a.jpg", "b.jpg"]}),
    ):
        with pytest.raises(InputError, match="relative paths start from"):
            fit_encoder(given, EncodeOptions(root=tmp_path))


def test_the_cache_goes_by_content(tiny, paths, tmp_path, counter):
    options = EncodeOptions(encoder=tiny)
    first = fit_encoder(paths[:3], options)[1].vectors
    renamed = paths[0].rename(tmp_path / "renamed.png")
    shutil.copy(paths[9], paths[1])
    second = fit_encoder([renamed, *paths[1:3]], options, counter)[1].vectors
    assert counter["Encoding pictures"] == 1 and (first == second).all(axis=1).tolist() == [True, False, True]


def test_pictures_are_not_held(tiny, paths, monkeypatch):
    opened = []

    def watched(path):
        assert sum(picture() is not None for picture in opened) <= 1
        picture = open_picture(path)
        opened.append(weakref.ref(picture))
        return picture

    monkeypatch.setattr(pictures, "open_picture", watched)
    assert fit_encoder(paths, EncodeOptions(encoder=tiny))[1].usable.all()


def test_a_table_of_relative_paths_and_texts_predicts_after_a_move(tiny, paths, tmp_path, reloaded):
    table = pl.DataFrame({"photo": [path.name for path in paths], "text": [f"picture {n}" for n in range(20)]})
    encoder, encoded = fit_encoder(table, EncodeOptions(encoder="tfidf", image_encoder=tiny, root=tmp_path))
    assert [use.role for use in encoded.columns] == ["image", "text"] and encoded.kind == "scaled"
    (moved := tmp_path / "moved").mkdir()
    for path in paths:
        path.rename(moved / path.name)
    assert np.allclose(reloaded(encoder).encode(table, root=moved).vectors, encoded.vectors, atol=1e-4)
    assert "20 of 20 pictures missing" in encoder.encode(table).notes[0]
