"""A full disk, Ctrl-C and `kill -9` at the writing steps of everything that writes.

Each job meets each fault at one step. With BNM_EVERY_STEP=1 it meets each at every step, which takes minutes.
"""

import os
import re

import pytest
from faults.breaking import CTRL_C, FAULTS, FULL, KILLED, KILLED_WRITING, call, start
from faults.jobs import JOBS, litter, visible


def strikes(steps):
    if os.environ.get("BNM_EVERY_STEP"):
        # A model's many arrays all take the same steps, so the first two and the last stand for them.
        alike = {}
        for at, step in enumerate(steps):
            alike.setdefault(re.sub(r"(?<=model/).*(npy|tmp)$", "", step), []).append(at)
        places = sorted({at for own in alike.values() for at in (*own[:2], own[-1])})
        # A limit on sizes bites at the next write, so killing by it is tried only where one follows.
        writes = [at for at in places if steps[at].startswith(("open", "commit"))]
        return [(fault, at) for fault in FAULTS for at in (writes if fault == KILLED_WRITING else places)]
    # The worst moments: with the first file under way, and with only the last one still to take its place.
    first = next(at for at, step in enumerate(steps) if step.startswith(("open", "commit")) and "lock" not in step)
    last = max(at for at, step in enumerate(steps) if step.startswith(("os.rename", "commit")))
    return [(FULL, first), (CTRL_C, last), (KILLED, last)]


def within(state, output):
    return {name: content for name, content in state.items() if f"{name}/".startswith(f"{output}/")}


@pytest.mark.parametrize("name", JOBS)
def test_a_fault_loses_nothing_and_the_job_can_be_run_again(name, afresh):
    job, before = JOBS[name], visible(folder := afresh())
    whole = start(job.do, folder)()
    after = visible(folder)
    assert whole.code == 0, whole.printed
    assert not litter(folder) and all(within(before, output) != within(after, output) for output in job.outputs)
    retried = []
    for fault, at in strikes(whole.steps):
        ending = start(job.do, afresh(), fault, at)()
        where = f"{fault} at step {at}, {whole.steps[at]}: {ending.code} {ending.printed}"
        left, now = sorted(re.sub("[0-9a-f]{16}", "", entry) for entry in litter(folder)), visible(folder)
        assert "Traceback" not in ending.printed and "AssertionError" not in ending.printed, where
        assert all(within(now, output) in (within(before, output), within(after, output)) for output in job.outputs), (
            where
        )
        assert all(now.get(file) in (before.get(file), after.get(file)) for file in {*before, *now}), where
        if ending.code == 0:
            assert now == after and fault not in (CTRL_C, KILLED), where
        elif fault == FULL:
            assert "free space" in ending.printed and ".bnm-" not in ending.printed and not left, where
        elif fault == CTRL_C:
            assert re.search("Run the command again|^KeyboardInterrupt", ending.printed), where
        if now == before and (left, state := sorted(os.listdir())) not in retried:  # noqa: PTH208
            retried.append((left, state))
            again = call(job.do)
            assert again.code == 0 and visible(folder) == after, f"{where} then {again.printed}"


def test_ctrl_c_that_a_library_disguises_is_no_traceback(monkeypatch):
    def load(*_):
        try:
            raise KeyboardInterrupt
        except KeyboardInterrupt:
            raise ImportError("initialization failed") from None

    monkeypatch.setattr("bnm.load", load)
    ending = call("predict run rows.csv --out new.csv")
    assert ending.code == 130 and ending.printed.startswith("Stopped.")
