"""Finds a model's files, on the Hugging Face hub or in a folder, and pins their revision.

Only JSON, ONNX and safetensors files are fetched and loaded, so a model never runs code of its own.
"""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bnm.errors import InputError, first_few, install
from bnm.graph.device import torch_device

# Only the full-precision export: quantised ones stray from the reference vectors.
ONNX_FILES = ("onnx/model.onnx", "model.onnx")
TORCH_FILES = "model*.safetensors"
FOLDER_REVISION = "sha256:"


def locate(model: str | Path, mend: str) -> tuple[str, str]:
    """The model's name, or its absolute folder, and its revision. `mend` is the way out, should it not be found."""
    path = Path(model).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (it never raises)
        return str(path.resolve()), _fingerprint(path)
    if isinstance(model, Path) or path.is_absolute() or model.startswith("."):
        raise InputError(f"The encoder's folder {str(model)!r} does not exist. {mend}")
    return model, _fetch(model, None, ["*.json"], mend).name


def model_folder(model: str, revision: str, mend: str, weights: list[str] | None = None) -> Path:
    """The folder of exactly that revision, holding its JSON files and any that match the patterns in `weights`."""
    if not revision.startswith(FOLDER_REVISION):
        return _fetch(model, revision, ["*.json", *(weights or [])], mend)
    if not Path(model).is_dir() or _fingerprint(Path(model)) != revision:
        raise InputError(
            f"The encoder in {model} is gone, or has changed since the model was fitted. Put it back, or fit again."
        )
    return Path(model)


def read_json(path: Path) -> Any:
    """A model's settings; empty if it has no such file."""
    return json.loads(path.read_bytes()) if path.is_file() else {}


def load_torch_model(model: str, revision: str, mend: str, device: str | None) -> tuple[Path, Any, bool]:
    """The folder, the network in float32 on `device`, and whether its pooling layer, if any, has trained weights."""
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(f"The encoder {model} needs PyTorch, which is not installed. {install('torch')}. {mend}")
    place = torch_device(device or "cpu")
    folder = model_folder(model, revision, mend, [TORCH_FILES])
    with loading(model, mend), _quiet_transformers():
        from transformers import AutoModel

        # A quantiser or an attention kernel can be code fetched from the hub, so the model may choose neither.
        if "quantization_config" in read_json(folder / "config.json"):
            raise ValueError("its weights are quantised")
        network, report = AutoModel.from_pretrained(
            folder,
            trust_remote_code=False,
            attn_implementation="eager",
            use_safetensors=True,
            dtype="float32",
            output_loading_info=True,
        )
    # transformers fills in missing weights at random, and only warns.
    if untrained := sorted(key for key in report["missing_keys"] if "pooler" not in key):
        raise InputError(f"The encoder {model} has no weights for {first_few(untrained)}. {mend}")
    with loading(model, mend):
        network = network.to(place).eval()
    if place.type == "cpu":
        _use_onednn(network)
    return folder, network, not report["missing_keys"]


def is_accelerator(device: str | None) -> bool:
    """Whether batches should be sized to fill a GPU, rather than to fit a processor's cache."""
    return device is not None and torch_device(device).type != "cpu"


def _use_onednn(network: Any) -> None:
    """Run the linear layers through oneDNN, still in float32. PyTorch's default, MKL, is half as fast on AMD."""
    import torch

    def linear(weight: Any, bias: Any, x: Any) -> Any:
        return torch.nn.functional.linear(x.to_mkldnn(), weight, bias).to_dense()

    for layer in network.modules() if torch.backends.mkldnn.is_available() else ():
        if type(layer) is torch.nn.Linear:
            bias = None if layer.bias is None else layer.bias.detach().to_mkldnn()
            layer.forward = partial(linear, layer.weight.detach().to_mkldnn(), bias)


@contextmanager
def loading(model: str, mend: str) -> Iterator[None]:
    """Turn a failure to read a model into an InputError. The libraries' errors share no base class but Exception."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"The encoder {model} could not be loaded ({_first_line(error)}). {mend}") from error


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _fetch(model: str, revision: str | None, patterns: list[str], mend: str) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils import disable_progress_bars

    # The hub's client turns to its own cache when it cannot connect.
    mend = f"Check its name, the network, and HF_ENDPOINT if you use a mirror. {mend}"
    with loading(model, mend), disable_progress_bars():
        return Path(snapshot_download(model, revision=revision, allow_patterns=patterns))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200].rstrip(".") or type(error).__name__


def _fingerprint(folder: Path) -> str:
    patterns = ("*.json", "*_Pooling/*.json", "*_Dense/*", "*.safetensors", *(f"{name}*" for name in ONNX_FILES))
    files = sorted(file for pattern in patterns for file in folder.glob(pattern) if file.is_file())
    digests = (_digest(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    return FOLDER_REVISION + hashlib.sha256(b"".join(digests)).hexdigest()


@lru_cache(maxsize=64)
def _digest(file: Path, size: int, modified: int) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()
