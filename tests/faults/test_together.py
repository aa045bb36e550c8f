"""Two processes that write to one place at once."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from faults.breaking import call, forks, start
from faults.jobs import JOBS, TRACE, cached, litter, visible

from bnm.io.locks import folder_lock

SPLIT = "split all.parquet --per-class 3"


def together(folder, *jobs):
    gate = forks.Barrier(len(jobs))
    return [wait() for wait in [start(job, folder, gate=gate) for job in jobs]]


@pytest.mark.parametrize(
    "jobs",
    [
        (JOBS["run"].do, "run rows.parquet --out run --seed 1"),
        (f"{SPLIT} --seed 1 --out split --overwrite", f"{SPLIT} --seed 2 --out split --overwrite"),
        (f"{TRACE} --rounds 0 --window 30", f"{TRACE} --rounds 0 --window 40"),
    ],
    ids=["run", "split", "trace"],
)
def test_the_folder_holds_all_of_one_and_none_of_the_other(jobs, afresh):
    alone = []
    for job in jobs:
        folder = afresh()
        call(job)
        alone.append(visible(folder))
    endings = together(afresh(), *jobs)
    assert [ending.code for ending in endings] == [0, 0], endings
    assert alone[0] != alone[1] and visible(folder) in alone and not litter(folder)


@pytest.mark.parametrize("name", ["several splits", "export links"])
def test_what_replaces_nothing_is_written_once_and_refused_once(name, afresh):
    job, folder = JOBS[name].do, afresh()
    call(job)
    alone = visible(folder)
    won, lost = sorted(together(afresh(), job, job), key=lambda ending: ending.code)
    assert (won.code, lost.code) == (0, 2) and "choose another --out" in lost.printed
    assert visible(folder) == alone and not litter(folder)


def test_a_new_store_and_a_cache_take_both_writers(afresh):
    folder = afresh()
    jobs = (f"store all.parquet --add {name}.parquet" for name in ("some", "more"))
    assert [ending.code for ending in together(folder, *jobs, cached, cached)] == [0] * 4
    ids = {key for key, _ in visible(folder)["all.parquet.labels.sqlite"]}
    assert ids == {f"r{row:02}" for row in (*range(0, 90, 20), *range(1, 90, 7))}


def test_the_lock_holds_though_its_file_is_deleted(tmp_path):
    def add(_):
        with folder_lock(tmp_path):
            total.write_text(str(int(total.read_text()) + 1))

    (total := tmp_path / "total").write_text("0")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(200)))
    assert total.read_text() == "200" and list(tmp_path.iterdir()) == [total]
