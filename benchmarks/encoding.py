"""The encoders beside their reference implementations: agreement, speed, accuracy, the cache and memory.

    python -m benchmarks.encoding DATA_FOLDER {short,long,chinese,pictures,raw,raw_pictures,cached,memory,mixed} ...

The folder holds text/NAME.csv.gz, images/CLASS/ and sets/NAME.npz. Needs the `torch` and `reference` extras.
"""

import argparse
import io
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from PIL import Image

import bnm
from bnm.cli import app
from bnm.encode import EncodeOptions, fit_encoder
from bnm.encode.pictures import DEFAULT as PICTURE_MODEL
from bnm.encode.sentences import ENGLISH, MULTILINGUAL

# The model that the default was exported from.
ENGLISH_REFERENCE = "sentence-transformers/all-MiniLM-L6-v2"
UNCACHED = EncodeOptions(cache=False)
ROUNDS = 2
# Rows sampled from each file of texts, and draws of labels among them.
RAW_TEXTS, DRAWS = 1_500, 3
# Labels a class in a mixed table, and how often they are drawn: fewer labels vary more.
MIXED_DRAWS = {4: 8, 16: 3}


def reference_text_vectors(texts: Sequence[str], model: str = ENGLISH_REFERENCE) -> np.ndarray:
    """(n, d) unit vectors from sentence-transformers on its default settings. For Chinese, pass `MULTILINGUAL`."""
    return _sentence_transformer(model).encode(list(texts), normalize_embeddings=True)


def reference_picture_vectors(paths: Sequence[str | Path], model: str = PICTURE_MODEL) -> np.ndarray:
    """(n, d) unit vectors from transformers, as on the model's card: its own processor, then the pooled output."""
    import torch

    processor, network = _vision_model(model)
    batches = []
    for start in range(0, len(paths), 8):
        pictures = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        with torch.inference_mode():
            batches.append(network(**processor(pictures, return_tensors="pt")).pooler_output.flatten(1))
    return torch.nn.functional.normalize(torch.cat(batches)).numpy()


@cache
def _sentence_transformer(model: str) -> Any:
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu")


@cache
def _vision_model(model: str) -> tuple[Any, Any]:
    from transformers import AutoImageProcessor, AutoModel

    return AutoImageProcessor.from_pretrained(model), AutoModel.from_pretrained(model)


def side_by_side(rows: list[Any], reference: Callable[[list[Any]], np.ndarray], model: str) -> None:
    """Both warm, in turns, with the best round of each."""
    encoder = fit_encoder(rows[:4], EncodeOptions(encoder=model, cache=False))[0]
    reference(rows[:4])
    sides = {"ours": lambda: encoder.encode(rows).vectors, "reference": lambda: reference(rows)}
    rates, vectors = dict.fromkeys(sides, 0.0), {}
    for _ in range(ROUNDS):
        for side, run in sides.items():
            start = time.perf_counter()
            vectors[side] = run()
            rates[side] = max(rates[side], len(rows) / (time.perf_counter() - start))
    alone = np.vstack([encoder.encode([row]).vectors for row in rows[:12]])
    print(
        f"{len(rows)} rows: ours {rates['ours']:.1f}/s, reference {rates['reference']:.1f}/s, "
        f"{rates['ours'] / rates['reference']:.2f}x; "
        f"least cosine {(vectors['ours'] * vectors['reference']).sum(axis=1).min():.6f}; "
        f"alone against in a batch {np.abs(alone - vectors['ours'][:12]).max():.1e}"
    )


def texts_of(data: Path, name: str) -> list[str]:
    return list(dict.fromkeys(pl.read_csv(data / "text" / f"{name}.csv.gz")["text"]))


def short(data: Path) -> None:
    side_by_side(texts_of(data, "banking77")[:1_000], reference_text_vectors, ENGLISH)


def long(data: Path) -> None:
    """Four news items to a text, kept if it fits the window, so that both sides read the same tokens."""
    news, model = texts_of(data, "agnews"), _sentence_transformer(ENGLISH_REFERENCE)
    texts = [" ".join(news[start : start + 4]) for start in range(0, 800, 4)]
    texts = [text for text in texts if len(model.tokenizer(text).input_ids) <= model.max_seq_length][:96]
    print(f"{np.mean([len(model.tokenizer(text).input_ids) for text in texts]):.0f} tokens a text")
    side_by_side(texts, reference_text_vectors, ENGLISH)


def chinese(data: Path) -> None:
    side_by_side(
        texts_of(data, "thucnews")[:600], lambda texts: reference_text_vectors(texts, MULTILINGUAL), MULTILINGUAL
    )


def pictures(data: Path) -> None:
    side_by_side(sorted(data.glob("images/*/*.jpg"))[::25], reference_picture_vectors, PICTURE_MODEL)


def raw(data: Path) -> None:
    """`bnm run` on raw texts, against `bnm run` on the reference implementation's vectors of them."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for source in ("agnews", "banking77", "clinc150", "sms_spam", "thucnews"):
            rows = pl.read_csv(data / "text" / f"{source}.csv.gz", infer_schema=False).sample(RAW_TEXTS, seed=0)
            rows.select("text").write_csv(folder / "texts.csv")
            vectors = reference_text_vectors(rows["text"], MULTILINGUAL if source == "thucnews" else ENGLISH_REFERENCE)
            raw_against_reference(source, folder / "texts.csv", vectors, rows["label"])


def raw_pictures(data: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        paths = sorted(data.glob("images/*/*.jpg"))[::2]
        (folder / "photos").mkdir()
        for number, path in enumerate(paths):
            shutil.copy(path, folder / "photos" / f"{number}.jpg")
        truth = pl.Series([path.parent.name for path in paths])
        raw_against_reference("pictures", folder / "photos", reference_picture_vectors(paths), truth)


def drawn_labels(truth: pl.Series, seed: int, each: int = 4) -> pl.Series:
    """`each` labels of each class, and null in the other rows."""
    given = pl.when(pl.int_range(pl.len()).shuffle(seed).over("label") < each).then("label")
    return pl.DataFrame({"label": truth}).select(given).to_series()


def raw_against_reference(name: str, source: Path, vectors: np.ndarray, truth: pl.Series) -> None:
    """Mean accuracy on the unlabelled rows, with the same draws of 4 labels a class on both sides."""
    labels, reference, out = (source.with_name(file) for file in ("labels.csv", "vectors.npy", "run"))
    np.save(reference, vectors)
    right: dict[Path, list[float]] = {source: [], reference: []}
    for seed in range(DRAWS):
        drawn = drawn_labels(truth, seed).to_frame()
        drawn.write_csv(labels)
        for path, found in right.items():
            with redirect_stdout(io.StringIO()):
                app(["run", str(path), "--labels", str(labels), "--out", str(out)], standalone_mode=False)
            guesses = pl.read_csv(out / "predictions.csv", infer_schema=False)["label"]
            found.append((guesses == truth).filter(drawn["label"].is_null()).fill_null(False).to_numpy().mean())
    ours, theirs = (100 * np.mean(found) for found in right.values())
    print(f"{name}: {len(truth):,} rows, raw {ours:.1f}, reference vectors {theirs:.1f}", flush=True)


def cached(data: Path) -> None:
    """Whole `bnm run` processes, in turns: 10,000 cached texts against their vectors in a .npy file."""
    rows = pl.read_csv(data / "text" / "clinc150.csv.gz").unique("text", maintain_order=True).sample(10_000, seed=0)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "x.npy"), fit_encoder(rows["text"])[1].vectors)
        rows.select("text").write_csv(Path(folder, "x.csv"))
        rows.select(pl.when(pl.int_range(pl.len()).over("label") < 4).then("label")).write_csv(Path(folder, "y.csv"))
        for source in ("x.npy", "x.csv") * ROUNDS:
            command = [sys.executable, "-m", "bnm", "run", source, "--labels", "y.csv", "--out", "run"]
            start, spent = time.perf_counter(), sum(os.times()[2:4])
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            print(f"{source}: {time.perf_counter() - start:.2f} s, {sum(os.times()[2:4]) - spent:.2f} s of CPU")


def memory(data: Path) -> None:
    """The process's peak as it works through one list of 3-megapixel JPEGs."""

    def report(stage: str, done: int, total: int) -> None:
        if stage == "Encoding pictures" and done and done % 40 == 0:
            print(f"{done} pictures: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MiB")

    with tempfile.TemporaryDirectory() as folder:
        sources = sorted(data.glob("images/*/*.jpg"))[:320]
        paths = [Path(folder, f"{number}.jpg") for number in range(len(sources))]
        for source, path in zip(sources, paths, strict=True):
            Image.open(source).resize((2_000, 1_500), Image.Resampling.NEAREST).save(path)
        fit_encoder(paths, UNCACHED, report)


def mixed_tables(data: Path, n: int = 2_000) -> Iterator[tuple[str, pl.DataFrame, np.ndarray, bool]]:
    """Each table's name, its rows with a text's vectors in `v`, their classes, and whether an option names `v`."""
    rng = np.random.default_rng(1)

    def sample(name: str, like: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Random rows; or for each c in `like`, one of the set's c-th commonest class."""
        with np.load(data / "sets" / f"{name}.npz") as file:
            X, y = file["X"], file["y"]
        rows = rng.permutation(len(y))[:n]
        if like is not None:
            for c, own in enumerate(np.argsort(-np.bincount(y))[: like.max() + 1]):
                rows[like == c] = np.resize(rng.permutation(np.flatnonzero(y == own)), (like == c).sum())
        return X[rows].astype(np.float32), y[rows]

    def table(text: np.ndarray, numbers: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame({"v": text} | {f"f{j}": column for j, column in enumerate(numbers.T)})

    def mostly(values: np.ndarray, share: float) -> np.ndarray:
        return np.char.add("c", np.where(rng.random(n) < share, values, rng.permutation(values)).astype(str))

    tier, region = rng.integers(0, 3, n), rng.integers(0, 5, n)
    ticket = {"plan": mostly(tier, 1), "priority": mostly(tier, 0.7), "amount": rng.lognormal(1.5 * tier, 0.6)}
    ticket |= {"region": mostly(region, 1), "currency": mostly(region // 2, 1)}
    ticket["day"] = np.datetime64("2020-01-01") + rng.integers(0, 2_000, n).astype("timedelta64[D]")
    (news, topic), (land, soil), (mail, spam) = sample("agnews"), sample("satellite"), sample("spambase")
    (asked, intent), (said, mood) = sample("trec"), sample("sst2")
    first, second = rng.integers(0, 2, (2, n))
    halves = table(sample("agnews", first)[0], sample("satellite", second)[0])
    yield "agnews text, unrelated satellite numbers", table(news, land), topic, False
    yield "agnews text, ticket columns", pl.DataFrame({"v": news} | ticket), topic, False
    yield "trec text, ticket columns", pl.DataFrame({"v": asked} | ticket), intent, True
    yield "satellite numbers, unrelated text", table(news, land), soil, False
    yield "satellite numbers, unrelated text", table(news, land), soil, True
    yield "spambase numbers, unrelated text", table(news, mail), spam, True
    yield "both: agnews, satellite", table(news, sample("satellite", topic)[0]), topic, True
    yield "both: sst2, spambase", table(said, sample("spambase", mood)[0]), mood, True
    yield "both: agnews, a queue", pl.DataFrame({"v": news, "queue": mostly(topic, 0.6)} | ticket), topic, True
    yield "each tells half", halves, 2 * first + second, True
    yield "only together", halves, first ^ second, True
    yield "agnews text alone", pl.DataFrame({"v": news}), topic, False
    yield "trec text alone", pl.DataFrame({"v": asked}), intent, False
    yield "satellite numbers alone", table(news, land).drop("v"), soil, False
    yield "spambase numbers alone", table(news, mail).drop("v"), spam, False


def mixed(data: Path) -> None:
    """`bnm.run` on mixed tables: with the usual weights, and with those that the labels choose."""
    for name, frame, y, named in mixed_tables(data):
        use = {"v": "vector"} if named else {}
        usual = bnm.build_graph(frame, use=use)
        for each, draws in MIXED_DRAWS.items():
            found, turned = [], 0
            for seed in range(draws):
                given = drawn_labels(pl.Series(y), seed, each)
                before = after = bnm.run(None, given, usual)
                if (graph := usual.weighed(before._problem.codes, None)).encoder is not usual.encoder:
                    after, turned = bnm.run(None, given, graph), turned + 1
                right = [(run.labels == y)[given.is_null().to_numpy()].mean() for run in (before, after)]
                found.append([*right, *(getattr(run.estimate.accuracy, "value", np.nan) for run in (before, after))])
            means = 100 * np.nanmean(found, axis=0)
            print(
                f"{name}{' (named)' * named}, {each} a class: {means[0]:.1f} to {means[1]:.1f}; the run's estimate "
                f"{means[2]:.1f} to {means[3]:.1f}; turned down in {turned} of {draws}",
                flush=True,
            )


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (short, long, chinese, pictures, raw, raw_pictures, cached, memory, mixed)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="+", choices=list(jobs))
    arguments = parser.parse_args()
    for name in arguments.jobs:
        print(f"== {name}")
        jobs[name](arguments.data)
