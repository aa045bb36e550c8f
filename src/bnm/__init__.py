"""BNM labels many rows from a few labels, and says which of the new labels can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Names are imported at first use, so that the command starts at once.
_HOMES = {
    "api.asking": ("suggest", "suggestions"),
    "api.assessing": ("Evaluation", "Sweep", "check", "evaluate", "sweep"),
    "api.certificate": ("Certificate",),
    "api.certifying": ("certify",),
    "api.graphs": ("Graph", "build_graph", "nearest_neighbors"),
    "api.model": ("Model", "load"),
    "api.parts": ("fit_temperature", "gate", "select"),
    "api.prediction": ("Prediction",),
    "api.result": ("Result",),
    "api.running": ("run",),
    "api.splits": ("audit", "export_split", "grow_split", "split", "split_many"),
    "cluster.running": ("ShardRun", "predict_shards", "run_shards"),
    "errors": ("InputError",),
    "estimator": ("BNMClassifier", "LabeledFolds"),
    "learn.rounds": ("Fit", "Pseudo", "self_train"),
    "learn.selection": ("Selection",),
    "trace.linking": ("Links", "trace_links"),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)

if TYPE_CHECKING:
    from bnm.api.asking import suggest, suggestions
    from bnm.api.assessing import Evaluation, Sweep, check, evaluate, sweep
    from bnm.api.certificate import Certificate
    from bnm.api.certifying import certify
    from bnm.api.graphs import Graph, build_graph, nearest_neighbors
    from bnm.api.model import Model, load
    from bnm.api.parts import fit_temperature, gate, select
    from bnm.api.prediction import Prediction
    from bnm.api.result import Result
    from bnm.api.running import run
    from bnm.api.splits import audit, export_split, grow_split, split, split_many
    from bnm.cluster.running import ShardRun, predict_shards, run_shards
    from bnm.errors import InputError
    from bnm.estimator import BNMClassifier, LabeledFolds
    from bnm.learn.rounds import Fit, Pseudo, self_train
    from bnm.learn.selection import Selection
    from bnm.trace.linking import Links, trace_links


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"bnm.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'bnm' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
