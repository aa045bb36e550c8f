"""A repository's commits, through `git log`. Nothing is written or fetched, and no shell is started."""

import os
import subprocess
from pathlib import Path

import polars as pl

from bnm.errors import InputError

# With -z, git ends these fields and each path with NUL, which none can hold. No path starts with a slash.
FORMAT = "/%H%x00%aN <%aE>%x00%at%x00%B"
# They override whatever in the repository's own settings would start a program or change the output.
LOG = (
    "log", "-z", "--name-only", "--root", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-show-signature",
    "--no-notes", "--no-color", "--encoding=UTF-8", f"--format={FORMAT}", "--reverse",
    "--ignore-missing", "HEAD", "--branches", "--remotes", "--tags", "--",
)  # fmt: skip
# An empty list of protocols keeps a partial clone from fetching.
SETTINGS = {"GIT_ALLOW_PROTOCOL": "", "GIT_OPTIONAL_LOCKS": "0", "LC_ALL": "C"}


def read_repository(folder: Path) -> pl.DataFrame:
    """`sha`, `author`, `date` in seconds, `message` and `files` of every branch's commits. A merge has no files."""
    if not folder.is_dir():
        raise InputError(f"--repo: {folder} is not a folder. Name the folder of a clone, or a table with --commits.")
    shallow, _, inside = _git(folder, "rev-parse", "--is-shallow-repository", "--show-prefix").partition("\n")
    if inside.strip():
        raise InputError(f"--repo: {folder} is not a git repository, only a folder inside one. Name its top folder.")
    if shallow == "true":
        raise InputError(f"--repo: {folder} is a shallow clone, with old commits missing. Run `git fetch --unshallow`.")
    commits = parse_log(_git(folder, *LOG))
    if commits.is_empty():
        raise InputError(f"--repo: {folder} has no commits.")
    return commits


def parse_log(log: str) -> pl.DataFrame:
    """The commits in the output of `LOG`."""
    rows: list[tuple[str, str, str, str, list[str]]] = []
    fields = iter(log.split("\0"))
    try:
        for field in fields:
            if field.startswith("/"):
                rows.append((field[1:], next(fields), next(fields), next(fields).strip(), []))
            elif path := field.removeprefix("\n"):
                rows[-1][-1].append(path)
    except (StopIteration, IndexError):
        raise InputError("--repo: git's log is cut short or garbled. Run `git fsck`, or pass --commits.") from None
    schema = dict.fromkeys(("sha", "author", "date", "message"), pl.String)
    return pl.DataFrame(rows, {**schema, "files": pl.List(pl.String)}, orient="row")


def _git(folder: Path, *arguments: str) -> str:
    # Inside a hook these point git at another repository.
    others = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in others} | SETTINGS
    command = ["git", "--no-pager", "-c", "core.fsmonitor=false", "-C", str(folder.absolute()), *arguments]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, env=environment)
    except FileNotFoundError:
        raise InputError("--repo needs git, which is not on the PATH. Install it, or pass --commits.") from None
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split())
        if "not a git repository" in cause:
            raise InputError(f"--repo: {folder} is not a git repository. Name a clone, or a table with --commits.")
        raise InputError(f"--repo: git cannot read {folder}, which must be a whole, undamaged clone. It says: {cause}")
    return done.stdout.decode(errors="replace")
