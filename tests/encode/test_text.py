import json
import os
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bnm.encode import EncodeOptions, fit_encoder, restore_encoder, sentences
from bnm.encode.language import why_not_english
from bnm.encode.sentence_model import load_sentence_model
from bnm.encode.sentences import ENGLISH, MULTILINGUAL
from bnm.encode.tfidf import terms_of
from bnm.errors import InputError

TEXTS = [
    "My card has not arrived yet.",
    "When will the new card be delivered?",
    "How do I close my account?",
    "I want to delete this account for good",
    "The café charged me £4.50 TWICE 😡 and nobody answers",
    "The match went to penalties after a dull second half. " * 18,
]
CHINESE = ["我的银行卡还没有寄到", "新的银行卡什么时候寄到", "热火队赢得了篮球比赛", "湖人队输掉了篮球比赛"]
FRENCH = ["Ma carte ne fonctionne pas", "Je veux fermer mon compte", "Où est passée ma commande de lundi ?"]
TFIDF = EncodeOptions(encoder="tfidf")


def vectors_of(texts, **options):
    return fit_encoder(texts, EncodeOptions(**options))[1].vectors


def reference(folder, texts):
    library = pytest.importorskip("sentence_transformers")
    return library.SentenceTransformer(str(folder), device="cpu").encode(texts, normalize_embeddings=True)


def nearest(vectors):
    return np.argsort(-vectors @ vectors.T, axis=1)[:, 1].tolist()


def error_of(code, **environment):
    """The InputError of `code`, run in a fresh process in which PyTorch cannot be imported."""
    prelude = "import sys; sys.modules['torch'] = None; from bnm.encode import *; "
    run = subprocess.run(
        [sys.executable, "-c", prelude + code], env=os.environ | environment, capture_output=True, text=True
    )
    last = run.stderr.splitlines()[-1]
    assert "InputError" in last, run.stderr
    return last


def test_english_matches_the_reference(english, hub):
    pytest.importorskip("sentence_transformers")
    expected = reference(hub("sentence-transformers/all-MiniLM-L6-v2"), TEXTS)
    assert (vectors_of(TEXTS) * expected).sum(axis=1).min() > 0.9999


def test_chinese_takes_the_multilingual_model_and_matches_the_reference(hub):
    pytest.importorskip("sentence_transformers")
    expected = reference(hub(MULTILINGUAL), CHINESE + FRENCH)
    encoded = fit_encoder(CHINESE + FRENCH)[1]
    assert encoded.columns[0].detail == MULTILINGUAL and "multilingual" in encoded.notes[0]
    assert (encoded.vectors * expected).sum(axis=1).min() > 0.9999


@pytest.mark.parametrize("pooling", ["cls", "max", "lasttoken", "weightedmean"])
def test_a_folders_pooling_dense_layer_and_prompt_are_followed(english, tmp_path, pooling):
    library = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer import modules
    from transformers import AutoTokenizer, BertConfig, BertModel

    config = BertConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, initializer_range=0.5)
    BertModel(config).save_pretrained(tmp_path / "bert")
    AutoTokenizer.from_pretrained(english).save_pretrained(tmp_path / "bert")
    steps = [modules.Transformer(str(tmp_path / "bert")), modules.Pooling(16, pooling), modules.Dense(16, 8)]
    folder = tmp_path / "model"
    library.SentenceTransformer(modules=steps, prompts={"q": "query: "}, default_prompt_name="q").save(str(folder))
    if pooling == "weightedmean":
        with pytest.raises(InputError, match="pools by 'weightedmean'"):
            vectors_of(TEXTS, encoder=folder)
    else:
        assert np.allclose(vectors_of(TEXTS, encoder=folder), reference(folder, TEXTS), atol=1e-4)


def test_a_model_cannot_run_its_own_code(english, tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    shutil.copy(english / "tokenizer.json", tmp_path)
    auto_map = {"AutoConfig": "own.Config", "AutoModel": "own.Model"}
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": auto_map}))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(InputError, match="custom code"):
        vectors_of(TEXTS, encoder=tmp_path)
    assert not (tmp_path / "ran").exists()


def test_a_vector_does_not_depend_on_its_batch(english):
    texts = TEXTS + [f"transfer number {word} failed" for word in ("one", "two", "three", "four")]
    encoder, encoded = fit_encoder(texts, EncodeOptions(cache=False))
    assert nearest(encoded.vectors)[:4] == [1, 0, 3, 2]
    alone = np.vstack([encoder.encode([text]).vectors for text in texts])
    assert np.allclose(alone, encoded.vectors, rtol=0, atol=1e-6)


def test_on_a_device_the_default_runs_through_pytorch_and_gives_the_same_vectors(english, hub, counter):
    pytest.importorskip("torch")
    pytest.importorskip("transformers")
    hub("sentence-transformers/all-MiniLM-L6-v2")
    texts = [*TEXTS, TEXTS[-1] * 3]
    encoder, encoded = fit_encoder(texts, EncodeOptions(device="cpu"))
    assert not load_sentence_model(ENGLISH, english.name, "cpu").onnx and not encoded.notes
    elsewhere = restore_encoder(*encoder.state(), False)
    assert np.allclose(elsewhere.encode(texts).vectors, encoded.vectors, atol=1e-5)
    fit_encoder(texts, progress=counter)
    assert not counter
    with pytest.raises(InputError, match="device is 'abacus'"):
        restore_encoder(*encoder.state(), False, "abacus").encode(texts)


def test_a_model_with_only_onnx_weights_says_that_it_ran_on_the_cpu(english, tmp_path):
    pytest.importorskip("torch")
    folder = shutil.copytree(english, tmp_path / "model")
    (folder / "config.json").write_text("{}")
    encoded = fit_encoder(TEXTS, EncodeOptions(encoder=folder, device="cpu"))[1]
    assert "ran on the CPU" in encoded.notes[0] and np.allclose(encoded.vectors, vectors_of(TEXTS), atol=1e-6)


def test_a_long_text_is_read_to_its_end(english):
    opening, sport, cooking = "Thank you for writing to us. " * 40, TEXTS[-1] * 2, "Fry the onions in butter. " * 80
    vectors = vectors_of([opening + sport, opening + cooking, "football", "a recipe"])
    closeness = vectors[:2] @ vectors[2:].T
    assert closeness[0, 0] > closeness[1, 0] + 0.1 and closeness[1, 1] > closeness[0, 1] + 0.1


@pytest.mark.parametrize("holder", [list, tuple, pd.Series, pl.Series, lambda texts: np.array(texts, object)])
def test_empty_texts_keep_their_rows(english, holder):
    encoded = fit_encoder(holder([None, TEXTS[0], " ", TEXTS[2], TEXTS[0]]))[1]
    assert encoded.kind == "embedding" and encoded.usable.tolist() == [False, True, False, True, True]
    assert np.allclose(np.linalg.norm(encoded.vectors, axis=1), encoded.usable)
    assert np.array_equal(encoded.vectors[1], encoded.vectors[4]) and "no text in 2 of 5" in encoded.notes[0]


def test_odd_texts(english):
    encoder = fit_encoder(TEXTS)[0]
    assert encoder.encode(["cut \ud83d", "\0", "12345", "see cat.jpg"]).usable.all()
    assert encoder.encode([None, float("nan"), pd.NA]).vectors.tolist() == [[0] * 384] * 3
    with pytest.raises(InputError, match="no text"):
        fit_encoder(["", None])


def test_the_language_decides_the_model():
    assert not why_not_english([*TEXTS, "Decay by α emission", "Nike Air Max 90", "ok"])
    assert "'fr'" in why_not_english(TEXTS + FRENCH)
    for other in (CHINESE[0], "iPhone坏了", "Где мой заказ", "أين طلبي", "주문이 안 왔어요"):
        assert "Latin" in why_not_english([*TEXTS * 10, other])


def test_chinese_never_goes_silently_through_the_english_model(english):
    with pytest.raises(InputError, match=r"not in Latin letters.*multilingual"):
        vectors_of(CHINESE, encoder=ENGLISH)
    new = fit_encoder(TEXTS)[0].encode([TEXTS[0], CHINESE[0]])
    assert new.usable.tolist() == [True, False] and MULTILINGUAL in new.notes[0]


def test_without_torch_the_error_names_both_ways_out(english, tmp_path):
    shutil.copy(english / "tokenizer.json", tmp_path)
    error = error_of(f"fit_encoder({TEXTS[:2]}); fit_encoder(['a'], EncodeOptions(encoder={str(tmp_path)!r}))")
    assert str(tmp_path) in error and 'pip install ".[torch]"' in error and "--encoder tfidf" in error


def test_offline_a_cached_model_works_and_another_names_the_flag(english, tmp_path):
    code = f"fit_encoder({TEXTS[:2]}); fit_encoder(['a'], EncodeOptions(encoder='not/cached'))"
    assert "not/cached" in error_of(code, HF_HUB_OFFLINE="1")
    error = error_of(code, HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert ENGLISH in error and "--encoder tfidf" in error


def test_a_saved_encoder_pins_its_revision_and_takes_lists_or_frames(english, reloaded):
    encoder, encoded = fit_encoder(pl.DataFrame({"id": range(6), "text": TEXTS}), EncodeOptions(cache=False))
    block = encoder.state()[0]["layout"]["blocks"][0]
    assert (block["model"], block["revision"]) == (ENGLISH, english.name)
    assert len(pickle.dumps(encoder)) < 2_000
    assert np.allclose(reloaded(encoder).encode(TEXTS).vectors, encoded.vectors, atol=1e-6)
    from_list = fit_encoder(np.array(TEXTS))[0]
    assert np.allclose(from_list.encode(pd.DataFrame({"n": 1, "Text": TEXTS})).vectors, encoded.vectors, atol=1e-6)


def test_a_folder_gives_the_hubs_vectors_and_a_change_to_it_is_noticed(english, tmp_path):
    folder = shutil.copytree(english, tmp_path / "model")
    encoder, encoded = fit_encoder(TEXTS, EncodeOptions(encoder=str(folder)))
    assert np.allclose(encoded.vectors, vectors_of(TEXTS), atol=1e-6)
    (folder / "sentence_bert_config.json").write_text('{"max_seq_length": 8}')
    assert not np.allclose(encoded.vectors, vectors_of(TEXTS, encoder=folder), atol=1e-3)
    error = error_of(f"restore_encoder({encoder.state()[0]}, {{}}).encode(['a new text'])")
    assert "has changed" in error
    with pytest.raises(InputError, match="does not exist"):
        vectors_of(TEXTS, encoder=tmp_path / "absent")


def test_only_new_texts_are_encoded(english, counter):
    first = fit_encoder(TEXTS[:4] * 2, progress=counter)[1].vectors
    assert counter.pop("Encoding text") == 4
    second = fit_encoder(TEXTS[::-1], progress=counter)[1].vectors
    assert counter.pop("Encoding text") == 2 and np.array_equal(second[::-1][:4], first[:4])
    fit_encoder(TEXTS, progress=counter)
    assert not counter


def test_an_interrupted_encoding_resumes(english, counter, monkeypatch):
    def interrupt(stage, done, total):
        if done >= 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(sentences, "CHUNK_BYTES", 1)
    with pytest.raises(KeyboardInterrupt):
        fit_encoder(TEXTS, progress=interrupt)
    resumed = fit_encoder(TEXTS, progress=counter)[1].vectors
    assert counter["Encoding text"] == len(TEXTS) - 2
    assert np.allclose(resumed, vectors_of(TEXTS, cache=False), atol=1e-6)


def test_a_cache_that_is_off_damaged_or_unwritable_does_not_stop_a_run(english, cache):
    expected = vectors_of(TEXTS, cache=False)
    assert not cache.exists()
    vectors_of(TEXTS)
    (file,) = cache.glob("v1/*.sqlite")
    file.write_bytes(b"not a database" * 99)
    for folder in (cache, file):
        encoded = fit_encoder(TEXTS, EncodeOptions(cache=folder))[1]
        assert np.array_equal(encoded.vectors, expected)
        assert len(encoded.notes) == 1 and "could not be used" in encoded.notes[0]


def test_tfidf_keeps_scikit_learns_cosines():
    from sklearn.feature_extraction.text import TfidfVectorizer

    expected = TfidfVectorizer(analyzer=terms_of, sublinear_tf=True).fit_transform(TEXTS).toarray()
    vectors = vectors_of(TEXTS, encoder="tfidf")
    assert np.allclose(vectors @ vectors.T, expected @ expected.T, atol=1e-4)


def test_tfidf_terms():
    assert terms_of("Ｃards 坏了!") == ["<cards>", "<car", "card", "ards", "rds>", "坏", "了", "坏了", "!"]
    assert terms_of("किताब")[0] == "<किताब>"


def test_tfidf_reads_text_without_spaces_and_says_when_it_knows_no_word(reloaded):
    encoder, encoded = fit_encoder(CHINESE, TFIDF)
    assert nearest(encoded.vectors) == [1, 0, 3, 2]
    new = reloaded(encoder).encode([CHINESE[2], "unknown", ""])
    assert np.allclose(new.vectors[0], encoded.vectors[2]) and new.usable.tolist() == [True, False, False]
    assert "no known word" in new.notes[1]


def test_windows_cover_a_long_text_and_are_weighted_by_their_tokens(english):
    # Each word is one token, and a window holds 254 of them between its two marks.
    parts = [" ".join([word] * count) for word, count in [("cat", 254), ("tax", 254), ("rain", 254), ("piano", 62)]]
    *windows, whole = vectors_of([*parts, " ".join(parts)])
    expected = np.array([256, 256, 256, 64]) @ np.array(windows)
    assert np.allclose(whole, expected / np.linalg.norm(expected), atol=1e-5)
    book, other_ending = vectors_of([" ".join(parts[:1] * 40 + [ending]) for ending in parts[1:3]])
    assert not np.allclose(book, other_ending, atol=1e-3)
