"""Runs a sentence encoder as sentence-transformers would, through ONNX Runtime or else PyTorch."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from bnm.encode.balance import unit_rows
from bnm.encode.hub import (
    ONNX_FILES,
    TORCH_FILES,
    is_accelerator,
    load_torch_model,
    loading,
    locate,
    model_folder,
    read_json,
)
from bnm.encode.language import in_other_script
from bnm.errors import InputError
from bnm.graph.threads import cores, in_parallel

MEND = "Or pass --encoder with another model's name or folder, or --encoder tfidf, which needs no download."

# Enough to keep the matrix products efficient, few enough to stay in one core's cache.
TOKENS_A_CORE = 512
# On a GPU. With the longest window and 16 heads, one layer's attention then takes 0.5 GB.
TOKENS_A_DEVICE = 16_384
# Windows read from one text, spread evenly over it: about 3,000 words. Bounds what a single row can cost.
MOST_WINDOWS = 16
# Attention's cost grows with the square of the window.
LONGEST_WINDOW = 512
# Models that ONNX exports name as their origin, with their windows, which an export leaves out. On a device, the
# origin's PyTorch weights stand in for the export's, if the two give the same numbers to within rounding.
ORIGINS = {"sentence-transformers/all-MiniLM-L6-v2": 256}
SAME_WEIGHTS = 0.001
# Under this share of a vocabulary is in other scripts where the model is for English (5% of BERT's).
MULTILINGUAL_SHARE = 0.1
VOCABULARY_SAMPLE = 2_000

Step = Callable[[np.ndarray], np.ndarray]

# From (texts, tokens, d) to (texts, d). No batch is padded, so no mask is needed.
POOLINGS: dict[str, Step] = {
    "mean": lambda hidden: hidden.mean(axis=1),
    "cls": lambda hidden: hidden[:, 0],
    "max": lambda hidden: hidden.max(axis=1),
    "lasttoken": lambda hidden: hidden[:, -1],
}


@dataclass(frozen=True)
class SentenceModel:
    tokenizer: Any
    forward: Step
    """From token ids (texts, tokens) to sentence vectors (texts, d)."""
    prompt: str
    lower: bool
    onnx: bool
    batch_tokens: int

    def embed(self, texts: Sequence[str]) -> np.ndarray:
        """(n, d) unit vectors. A text longer than the window is the mean of its windows, weighted by their tokens.

        Only windows of one length share a batch: no work goes on padding, and no text bears on another.
        """
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            text = self.prompt + text
            first = self.tokenizer.encode(text.lower() if self.lower else text)
            windows = [first, *first.overflowing]
            for pick in np.unique(np.linspace(0, len(windows) - 1, MOST_WINDOWS).round()) if windows[1:] else [0]:
                ids = windows[int(pick)].ids
                by_length[len(ids)].append((row, ids))
        batches = []
        for length, group in sorted(by_length.items(), reverse=True):
            size = max(1, self.batch_tokens // length)
            batches += [group[start : start + size] for start in range(0, len(group), size)]
        inputs = [np.array([ids for _, ids in batch], np.int64) for batch in batches]
        results = in_parallel(self.forward, inputs) if self.onnx else list(map(self.forward, inputs))
        sums = np.zeros((len(texts), results[0].shape[1]))
        for batch, vectors in zip(batches, results, strict=True):
            np.add.at(sums, [row for row, _ in batch], len(batch[0][1]) * unit_rows(vectors.astype(np.float64)))
        return unit_rows(sums).astype(np.float32)


@lru_cache(maxsize=2)
def load_sentence_model(model: str, revision: str, device: str | None) -> SentenceModel:
    """The model, ready to run, and kept for the next call. With no PyTorch weights it runs on the CPU regardless."""
    accelerated = is_accelerator(device)
    folder = model_folder(model, revision, MEND)
    with loading(model, MEND):
        settings = read_json(folder / "sentence_bert_config.json")
        tokenizer = _tokenizer(folder)
        tokenizer.enable_truncation(settings.get("max_seq_length") or _window(folder))
        head = _head(model, revision, folder)
        prompts = read_json(folder / "config_sentence_transformers.json")
        prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name"), "")
        probe = np.array([tokenizer.encode("a").ids], np.int64)
        body, onnx = _body(model, revision, device, probe)
        if (hidden := body(probe)).ndim != 3:
            raise ValueError(f"it gives shape {hidden.shape}, not a vector for each token")
    lower = bool(settings.get("do_lower_case"))
    # ONNX runs a batch on each core, and PyTorch shares one between them.
    batch_tokens = TOKENS_A_CORE if onnx else TOKENS_A_DEVICE if accelerated else TOKENS_A_CORE * cores()
    return SentenceModel(tokenizer, lambda ids: head(body(ids)), prompt, lower, onnx, batch_tokens)


@lru_cache(maxsize=8)
def reads_other_scripts(model: str, revision: str) -> bool:
    """Whether the model's vocabulary goes much beyond Latin letters."""
    with loading(model, MEND):
        tokenizer = _tokenizer(model_folder(model, revision, MEND))
    ids = np.linspace(0, tokenizer.get_vocab_size() - 1, VOCABULARY_SAMPLE).astype(int).tolist()
    return bool(np.mean([in_other_script(tokenizer.decode([token])) for token in ids]) >= MULTILINGUAL_SHARE)


def _tokenizer(folder: Path) -> Any:
    from tokenizers import Tokenizer

    if not (folder / "tokenizer.json").is_file():
        raise ValueError("it has no tokenizer.json, which a text model needs")
    tokenizer = Tokenizer.from_str((folder / "tokenizer.json").read_text(encoding="utf-8"))
    tokenizer.no_padding()
    return tokenizer


def _window(folder: Path) -> int:
    config = read_json(folder / "config.json")
    return min(
        ORIGINS.get(config.get("_name_or_path"), LONGEST_WINDOW),
        config.get("max_position_embeddings", LONGEST_WINDOW),
        read_json(folder / "tokenizer_config.json").get("model_max_length", LONGEST_WINDOW),
    )


def _head(model: str, revision: str, folder: Path) -> Step:
    """The steps after the transformer that modules.json lists; mean pooling if there is none."""
    steps = []
    for module in read_json(folder / "modules.json"):
        kind, config = module["type"].rpartition(".")[2], read_json(folder / module["path"] / "config.json")
        if kind == "Pooling":
            old = [key.split("_", 2)[2] for key, on in config.items() if key.startswith("pooling_mode_") and on]
            modes = np.atleast_1d(config.get("pooling_mode", old))
            mode = "+".join(mode.removesuffix("_tokens").removesuffix("_token") for mode in modes)
            if mode not in POOLINGS:
                raise InputError(f"The encoder {model} pools by {mode!r}, and BNM by {', '.join(POOLINGS)}. {MEND}")
            steps.append(POOLINGS[mode])
        elif kind == "Dense":
            path = f"{module['path']}/model.safetensors"
            steps.append(_dense(model_folder(model, revision, MEND, [path]) / path, config))
        elif kind == "Normalize":
            steps.append(unit_rows)
        elif kind != "Transformer":
            raise InputError(f"The encoder {model} has a {kind} module, which BNM cannot run. {MEND}")

    def head(hidden: np.ndarray) -> np.ndarray:
        for step in steps or [POOLINGS["mean"]]:
            hidden = step(hidden)
        return hidden

    return head


def _dense(file: Path, config: dict[str, Any]) -> Step:
    from safetensors.numpy import load_file

    weights = load_file(file)
    activations: dict[str, Any] = {"Tanh": np.tanh, "Identity": np.asarray}
    activation = activations[config["activation_function"].rpartition(".")[2]]
    return lambda vectors: activation(vectors @ weights["linear.weight"].T + weights.get("linear.bias", 0))


def _body(model: str, revision: str, device: str | None, probe: np.ndarray) -> tuple[Step, bool]:
    """The transformer, from token ids to (texts, tokens, d), and whether it runs through ONNX Runtime."""
    if device and any(model_folder(model, revision, MEND, [TORCH_FILES]).glob(TORCH_FILES)):
        return _torch_body(model, revision, device), False
    folder = model_folder(model, revision, MEND, [f"{name}*" for name in ONNX_FILES])
    weights = next((folder / name for name in ONNX_FILES if (folder / name).is_file()), None)
    if weights is None:
        return _torch_body(model, revision, device), False
    export = _onnx_body(weights)
    if device and (origin := read_json(folder / "config.json").get("_name_or_path")) in ORIGINS:
        twin = _torch_body(*locate(origin, MEND), device)
        # A fine-tuned model's export names the same origin.
        if np.abs(twin(probe) - export(probe)).max() < SAME_WEIGHTS:
            return twin, False
    return export, True


def _onnx_body(weights: Path) -> Step:
    # ONNX Runtime reports to Microsoft unless this is set before it starts (see its Privacy.md).
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    options = onnxruntime.SessionOptions()
    # A batch for each core beats sharing every small matrix product between cores.
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    names, output = [item.name for item in session.get_inputs()], session.get_outputs()[0].name

    def body(ids: np.ndarray) -> np.ndarray:
        zeros = np.zeros_like(ids)
        inputs = {"input_ids": ids, "attention_mask": zeros + 1, "token_type_ids": zeros}
        inputs["position_ids"] = zeros + np.arange(ids.shape[1])
        return session.run([output], {name: inputs[name] for name in names})[0]

    return body


def _torch_body(model: str, revision: str, device: str | None) -> Step:
    _, network, _ = load_torch_model(model, revision, MEND, device)
    import torch

    def body(ids: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            tokens = torch.from_numpy(ids).to(network.device)
            return network(input_ids=tokens, attention_mask=torch.ones_like(tokens)).last_hidden_state.cpu().numpy()

    return body
