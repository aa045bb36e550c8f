"""Semi-supervised data sets: splits that cannot leak, their audit and exports, and the pseudo-label store."""

from bnm.datasets.audit import Audit
from bnm.datasets.findings import Finding
from bnm.datasets.index import is_split, read_split
from bnm.datasets.learning import read_split_dataset
from bnm.datasets.monitor import EpochStats, Schedule
from bnm.datasets.request import PRESETS
from bnm.datasets.store import PseudoLabelStore
from bnm.datasets.subsets import Split, Subset

__all__ = [
    "PRESETS",
    "Audit",
    "EpochStats",
    "Finding",
    "PseudoLabelStore",
    "Schedule",
    "Split",
    "Subset",
    "is_split",
    "read_split",
    "read_split_dataset",
]
