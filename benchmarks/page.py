"""The labelling page: how fast it answers a key, and whether its advice to stop is right.

python benchmarks/page.py speed DATA [--rows 100000]
python benchmarks/page.py advice DATA [--sets NAME ...]
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from large_inputs import grow
from protocols import load_sets

import bnm
from bnm.web.plateau import Plateau
from bnm.web.task import Fit

LABELS = 80
# Keys pressed during refits, the seconds between them, and keys after each of which the refit is awaited.
PRESSES, PAUSE, REFITS = 40, 0.15, 5
# Resolves with the milliseconds from the next key press to the frame that shows another row.
NEXT_ROW = """() => { window.took = new Promise((done) => addEventListener("keydown", (key) => {
  new MutationObserver((_, observer) => {
    observer.disconnect();
    requestAnimationFrame(() => done(performance.now() - key.timeStamp));
  }).observe(document.getElementById("id"), { childList: true });
}, { once: true })) }"""
# `advice` labels in batches that grow by this share, up to this many labels, and then once as many again.
GROWTH, MOST_LABELS = 0.34, 700


def speed(folder: str, rows: int) -> None:
    """A real server and Chromium share the machine. Each key accepts the guess."""
    from playwright.sync_api import expect, sync_playwright

    X, y = grow(folder, rows)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        np.savez(Path(scratch, "rows.npz"), X=X, y=np.where(np.arange(rows) < LABELS, y, -1))
        command, start = [sys.executable, "-m", "bnm", "label", "rows.npz", "--no-open"], time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=scratch) as server:
            try:
                url = next(line.split()[1] for line in server.stdout if line.startswith("Open "))
                print(f"{rows:,} rows: ready after {time.perf_counter() - start:.1f} s")
                page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(url)
                expect(page.locator("#labels")).to_have_text(str(LABELS))

                def press() -> float:
                    page.locator("#choices .guess").wait_for()
                    page.evaluate(NEXT_ROW)
                    page.keyboard.press("Enter")
                    return page.evaluate("window.took")

                refits, waits = [], []
                for _ in range(REFITS):
                    start = time.perf_counter()
                    press()
                    for hidden in ("false", "true"):
                        page.wait_for_function(f"() => document.getElementById('refitting').hidden === {hidden}")
                    refits.append(time.perf_counter() - start)
                for _ in range(PRESSES):
                    waits.append(press())
                    time.sleep(PAUSE)
            finally:
                server.kill()
    print(f"key to refit on the page: median {np.median(refits):.2f} s, slowest {max(refits):.2f} s")
    print("key to next row, during refits: median {:.0f} ms, 95% {:.0f} ms, slowest {:.0f} ms".format(
        *np.percentile(waits, [50, 95, 100])
    ))  # fmt: skip


def advice(folder: str, names: list[str] | None) -> None:
    """Label suggested rows until the page says to stop, and see what as many labels again would have gained."""
    for one in load_sets(folder, names):
        graph, y, plateau, result = bnm.build_graph(one.X), np.full(len(one.y), -1), Plateau(), None
        stop = None
        while (count := int((y >= 0).sum())) < (2 * stop[0] if stop else MOST_LABELS):
            size = max(int(GROWTH * count), 20)
            size = min(size, 2 * stop[0] - count) if stop else size
            rows = bnm.suggest(None, y, size, graph) if result is None else bnm.suggest(result, n=size)
            y[rows] = one.y[rows]
            result, count = bnm.run(None, y, graph), count + len(rows)
            fit = Fit((), accepted=result.accepted[y < 0].mean(), guesses=result.labels)
            accuracy = 100 * np.mean(result.labels[y < 0] == one.y[y < 0])
            if stop is None and plateau.judge(fit, count, len(result.classes))[0]:
                stop = count, accuracy
        said = f"stop at {stop[0]} labels, {stop[1]:.1f}" if stop else "never told to stop"
        print(f"{one.name}: {said}; {accuracy:.1f} at {count}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "advice"])
    parser.add_argument("data")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--sets", nargs="+")
    arguments = parser.parse_args()
    speed(arguments.data, arguments.rows) if arguments.what == "speed" else advice(arguments.data, arguments.sets)
