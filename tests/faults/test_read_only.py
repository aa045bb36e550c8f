"""A read-only install, home folder and project. Only the folder for new outputs can be written to."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bnm

PROGRAM = """
import json, sys
from pathlib import Path

import bnm.graph.kernels  # numba looks for its cache's folder here
from bnm.encode.cache import cached_vectors
from bnm.encode.options import Job
from faults.breaking import call
import numpy as np

job = Job(progress=lambda *_: None, cache=True, root=None)
vectors = cached_vectors("test", [b"a"], lambda rows: [(rows, np.ones((1, 2)))], 2, job, "")
endings = {line: vars(call(line)) for line in sys.argv[1:]}
print(json.dumps({"package": bnm.__file__, "notes": job.notes, "vectors": vectors.tolist(), "endings": endings}))
"""
WORK = ["run rows.parquet --out {}/run", "predict run rows.parquet --out {}/new.csv", "run split --out {}/split-run"]
REFUSED = {
    "run rows.parquet --out run": "read-only. Choose another",
    "predict run rows.parquet --out new.csv": "read-only. Choose another",
    "split all.parquet --per-class 2 --out new": "read-only. Choose another",
    "certify run": "read-only. Choose another",
    "store rows.parquet --add more.parquet": "name another with --store",
    "label all.parquet": "name another with --store",
}


def test_everything_works_or_says_where_to_write(afresh, tmp_path):
    # Root ignores permission bits until it gives up its capabilities.
    plain_user = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    if plain_user and shutil.which("setpriv") is None:
        pytest.skip("needs setpriv, to run as root")
    locked, out = tmp_path / "locked", tmp_path / "out"
    shutil.copytree(Path(bnm.__file__).parent, locked / "bnm", ignore=shutil.ignore_patterns("*.nb?"))
    shutil.copytree(afresh(), locked / "project")
    work = [line.format(out) for line in WORK]
    settings = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    settings |= {"HOME": str(locked), "PYTHONPATH": f"{locked}{os.pathsep}{Path(__file__).parents[1]}"}
    subprocess.run(["chmod", "-R", "a-w", locked], check=True)
    try:
        command = [*plain_user, sys.executable, "-c", PROGRAM, *work, *REFUSED]
        done = subprocess.run(
            command, cwd=locked / "project", env=settings, capture_output=True, text=True, timeout=300
        )
    finally:
        subprocess.run(["chmod", "-R", "u+w", locked], check=True)
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    assert Path(found["package"]).is_relative_to(locked)
    assert found["vectors"] == [[1, 1]] and "set BNM_CACHE" in found["notes"][0]
    for line, ending in found["endings"].items():
        assert ending["code"] == (0 if line in work else 2) and REFUSED.get(line, "Wrote") in ending["printed"], line
