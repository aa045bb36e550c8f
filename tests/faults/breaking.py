"""Runs a job in a process of its own, and breaks it at one of its writing steps.

A step is a call that changes the disk: opening a file to write, a flush, a rename, a new or removed folder or link,
and each SQLite connection and commit. Children are forked from a server that `warm` has prepared.
"""

import errno
import io
import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

# "killed writing" dies inside the next write, with a part of it on disk.
FAULTS = FULL, CTRL_C, KILLED, KILLED_WRITING = "full disk", "Ctrl-C", "killed", "killed writing"
# What a full disk still takes of a file: a NumPy header, and a little more.
ROOM = 140
MAKING, REMOVING = ("os.mkdir", "os.rename", "os.symlink"), ("os.remove", "os.rmdir")
PATIENCE = 120

forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload(["faults.warm"])


@dataclass
class Ending:
    code: int
    printed: str = ""
    steps: tuple[str, ...] = ()


def call(job):
    """Run a command line, or a function that stands for a user's program, in this process."""
    from bnm.cli import main

    printed, code, arguments = io.StringIO(), 0, sys.argv
    with redirect_stdout(printed), redirect_stderr(printed):
        try:
            if isinstance(job, str):
                sys.argv = ["bnm", *job.split()]
                main()
            else:
                job()
        except SystemExit as stop:
            code = stop.code
        except BaseException as error:
            code = 1
            print(traceback.format_exc() if isinstance(job, str) else repr(error), error)
        finally:
            sys.argv = arguments
    return Ending(code, printed.getvalue())


def start(job, folder, fault=None, at=None, gate=None):
    """Start `job` in `folder`, and return a function that waits for its Ending. Jobs at one `gate` write at once."""
    ours, theirs = forks.Pipe(duplex=False)
    child = forks.Process(target=_child, args=(job, folder, fault, at, gate, theirs), daemon=True)
    # The server starts with the first child, and before Python 3.13 does not take over sys.path.
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
        child.start()
    theirs.close()

    def wait():
        try:
            assert ours.poll(PATIENCE), "the job hangs"
            return ours.recv()
        except EOFError:
            child.join()
            return Ending(child.exitcode)
        finally:
            child.kill()
            child.join()

    return wait


def _child(job, folder, fault, at, gate, pipe):
    os.chdir(folder)
    sys.dont_write_bytecode = True
    signal.signal(signal.SIGINT, signal.default_int_handler)
    steps = []

    def step(kind, path=""):
        # A flush is named after the file that was opened last.
        steps.append(f"{kind} {path or ''.join(steps[-1:]).partition(' ')[2]}")
        if gate and len(steps) == 1:
            gate.wait(PATIENCE)
        if len(steps) - 1 == at:
            _strike(fault, kind)

    def hook(event, arguments):
        writes = event == "open" and not isinstance(arguments[0], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if writes or event in (*MAKING, *REMOVING):
            path = Path(os.fsdecode(arguments[event == "os.symlink"])).absolute()
            if path.is_relative_to(folder) and not (event == "os.mkdir" and path.exists()):
                step(event, path.relative_to(folder))

    class Connection(sqlite3.Connection):
        def __exit__(self, *error):
            if self.in_transaction and not error[0]:
                step("commit")
            return super().__exit__(*error)

    fsync, connect = os.fsync, sqlite3.connect
    os.fsync = lambda file: (step("fsync"), fsync(file))
    sqlite3.connect = lambda *given, **named: (step("connect"), connect(*given, **named, factory=Connection))[1]
    sys.addaudithook(hook)
    ending = call(job)
    ending.steps = tuple(steps)
    pipe.send(ending)


def _strike(fault, kind):
    if fault in (KILLED, CTRL_C):
        signal.raise_signal(signal.SIGKILL if fault == KILLED else signal.SIGINT)
        return
    # From here on the system itself refuses every write, whichever library makes it.
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, ROOM))
    if fault == KILLED_WRITING:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    elif kind in (*MAKING, "fsync"):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
