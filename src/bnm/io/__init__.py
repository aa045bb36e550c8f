"""Users' files in, and our own files out: tables, labels, run folders and saved models."""

from bnm.io.atomic import refuse_input
from bnm.io.dataset import Dataset, read_dataset
from bnm.io.labels import Labels, classes_from_json, classes_to_json, label_key, parse_labels
from bnm.io.models import load_arrays, save_arrays
from bnm.io.options import ReadOptions
from bnm.io.runs import check_out, replacing_run
from bnm.io.scores import read_scores
from bnm.io.write import beside_suffix, check_table_out, write_beside, write_table

__all__ = [
    "Dataset",
    "Labels",
    "ReadOptions",
    "beside_suffix",
    "check_out",
    "check_table_out",
    "classes_from_json",
    "classes_to_json",
    "label_key",
    "load_arrays",
    "parse_labels",
    "read_dataset",
    "read_scores",
    "refuse_input",
    "replacing_run",
    "save_arrays",
    "write_beside",
    "write_table",
]
