"""Summaries as plain text for a terminal."""

import textwrap
from statistics import fmean, pstdev
from typing import Any

from rich.cells import cell_len

from bnm.errors import first_few

WIDTH = 110
# A run's closing summary lists at most this many classes and findings; summary.json has them all.
CLASSES, FINDINGS = 12, 5


def run_text(summary: dict[str, Any]) -> str:
    counts, classes = summary["counts"], summary["classes"]
    pool = max(summary["rows"] - counts["given"], 1)
    lines = [
        f"{summary['rows']:,} rows, {len(classes)} classes, {counts['given']:,} labels given.",
        f"Accepted {counts['accepted']:,} ({counts['accepted'] / pool:.0%}), uncertain {counts['uncertain']:,}, "
        f"unreached {counts['unreached']:,}.",
        wrapped(summary["estimate"]["message"]),
    ]
    for name, found in summary.get("held_out", {}).items():
        figures = f"{interval(found['accuracy'])}, against {interval(found['baseline'])} from the labels alone."
        lines.append(f"On {found['labels']:,} {name} rows: {figures if found['accuracy'] else found['message']}")
    if summary["scores"]:
        lines.append(f"Changed the scores' label in {summary['scores']['changed']:,} rows.")
    if len(classes) <= CLASSES:
        rows = [(str(one["label"]), one["given"], f"{one['share']:.1%}", f"{one['accepted']:,}") for one in classes]
        lines += ["", table(("class", "labels", "share", "accepted"), rows)]
    if summary["findings"]:
        lines += ["", findings_text(summary, FINDINGS)]
    notes = [*summary["notes"], *_columns(summary["columns"])]
    return "\n".join([*lines, *([""] if notes else []), *map(wrapped, notes)])


def _columns(columns: list[dict[str, str]]) -> list[str]:
    used: dict[str, list[str]] = {}
    for column in columns:
        used.setdefault(column["role"], []).append(column["name"])
    parts = [f"{first_few(names)} as {role}" for role, names in used.items() if role != "ignore"]
    return [f"Columns used: {'; '.join(parts)}. --use COL=ROLE changes that."] if parts else []


def findings_text(summary: dict[str, Any], most: int | None = None) -> str:
    findings, lines = summary["findings"], []
    for finding in findings[:most]:
        rows = f" Ids: {first_few(finding['rows'])}." if finding["rows"] else ""
        lines.append(wrapped(f"{finding['severity'].capitalize()}: {finding['message']} {finding['advice']}{rows}"))
    if most is not None and len(findings) > most:
        lines.append(f"summary.json has {len(findings) - most} more findings.")
    if most is None and summary["suspects"]:
        suspects = [
            (one["id"], str(one["label"]), str(one["guess"]), f"{one['probability']:.1%}")
            for one in summary["suspects"]
        ]
        lines += ["", table(("id", "given", "looks like", "given's chance"), suspects)]
    return "\n".join(lines) or "Nothing looks wrong."


def evaluation_text(found: dict[str, Any]) -> str:
    lines = [wrapped(found["message"])]
    if found["accuracy"]:
        rows = [
            ("accuracy", interval(found["accuracy"]), interval(found["baseline"])),
            ("balanced accuracy", interval(found["balanced_accuracy"]), interval(found["baseline_balanced"])),
        ]
        lines += ["", table((f"{found['labels']:,} held-out labels", "BNM (95% interval)", "labels alone"), rows), ""]
        by_class = [
            (
                str(one["label"]),
                one["labels"],
                f"{one['share']:.1%}",
                *(interval(one[name]) for name in ("recall", "precision", "baseline_recall")),
            )
            for one in found["by_class"]
        ]
        lines.append(table(("class", "labels", "share", "recall", "precision", "recall, labels alone"), by_class))
        if found.get("scheme") == "splits":
            lines += [
                "",
                f"Over {len(found['fits'])} splits: mean {fmean(found['fits']):.1%}, deviation "
                f"{pstdev(found['fits']):.1%}.",
            ]
    if found.get("test"):
        lines += ["", "On the test rows:", evaluation_text(found["test"])]
    return "\n".join(lines)


def sweep_text(sweep: dict[str, Any]) -> str:
    def grid(cells: list[dict[str, Any]], down: str, across: str) -> str:
        rows: dict[Any, list[str]] = {}
        for cell in cells:
            precision = "?" if cell["precision"] is None else f"{cell['precision']:.0%}"
            rows.setdefault(cell[down], [str(cell[down])]).append(f"{cell['count']:,} at {precision}")
        heads = dict.fromkeys(f"{across} {cell[across] or 'none'}" for cell in cells)
        return table((down, *heads), list(rows.values()))

    at, best = sweep["refined"][0], sweep["best"]
    verdict = f"No cell is shown to be {sweep['precision']:.0%} right. Label more rows."
    if best:
        verdict = (
            f"Most rows at {sweep['precision']:.0%} or better: --k {best['k']} --min-confidence {best['confidence']}."
        )
    return "\n\n".join(
        [
            "Accepted rows, at their precision on held-out labels (? where too few pass):",
            grid(sweep["cells"], "k", "confidence"),
            f"At k {at['k']} and confidence {at['confidence']}:",
            grid(sweep["refined"], "margin", "cap"),
            f"{verdict} A figure that chose the settings is optimistic.",
        ]
    )


def table(heads: tuple[str, ...], rows: list[Any]) -> str:
    """Aligned columns: the first to the left, and the others to the right."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in (heads, *rows)]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(heads))]

    def padded(cell: str, column: int) -> str:
        gap = " " * (widths[column] - cell_len(cell))
        return gap + cell if column else cell + gap

    return "\n".join("  ".join(padded(cell, column) for column, cell in enumerate(row)) for row in cells)


def interval(figure: dict[str, float] | None) -> str:
    return "?" if figure is None else f"{figure['value']:.1%} ({figure['low']:.0%} to {figure['high']:.0%})"


def wrapped(text: str) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)
