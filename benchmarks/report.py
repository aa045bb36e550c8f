"""Time and size of the report: python benchmarks/report.py ROWS CLASSES LABELS

Run it once for each size, since a process's first report also pays for imports and for compiling the templates.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import bnm

rows, classes, labels = map(int, sys.argv[1:])
rng, truth = np.random.default_rng(0), np.arange(rows) % classes
X = rng.standard_normal((classes, 128), np.float32)[truth] + rng.standard_normal((rows, 128), np.float32)
result = bnm.run(X, np.where(np.arange(rows) < labels, truth, -1))
summary = result.summary()
with tempfile.TemporaryDirectory() as folder:
    path, start = Path(folder, "report.html"), time.perf_counter()
    from bnm.api.report import write_report

    write_report(result, path, summary)
    print(f"{time.perf_counter() - start:.2f} s, {path.stat().st_size / 1e6:.2f} MB")
