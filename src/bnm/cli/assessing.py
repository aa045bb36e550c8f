"""`bnm check`, `bnm evaluate` and `bnm sweep`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import bnm
from bnm.cli.data import DataFlags, with_flags
from bnm.cli.flags import Data, Json, Method, Precision, Priors, Seed, priors
from bnm.cli.terminal import progress_bars, say, say_json
from bnm.errors import InputError


@with_flags
def check(
    data: Annotated[Path, Argument(metavar="DATA", help="The data, or an earlier run's folder.")],
    flags: DataFlags,
    prior: Priors = None,
    json: Json = False,
    seed: Seed = 0,
) -> None:
    """Say what may be wrong with the labels or the features.

    Findings come worst first, and a grave one exits 1.
    """
    from bnm.api.outputs import read_summary
    from bnm.api.summary import findings_json
    from bnm.report.text import findings_text

    found = read_summary(data)
    if found is None:
        dataset = flags.read_labelled(data)
        with progress_bars() as progress:
            findings = bnm.check(**flags.arguments(dataset), priors=priors(prior), seed=seed, progress=progress)
        found = findings_json(findings, lambda rows: dataset.ids.gather(list(rows)).to_list()) | {
            "notes": dataset.notes
        }
    found = {name: found[name] for name in ("findings", "suspects", "notes")}
    say_json(found) if json else say("\n".join([findings_text(found), *found["notes"]]))
    if any(finding["severity"] == "grave" for finding in found["findings"]):
        raise typer.Exit(1)


@with_flags
def evaluate(
    data: Data,
    flags: DataFlags,
    scheme: Annotated[
        str, Option(metavar="NAME", help="folds (pooled), splits (repeated) or loo (leave one out).")
    ] = "folds",
    folds: Annotated[int | None, Option(metavar="N", help="How many folds (4) or splits (20).")] = None,
    test: Annotated[
        Path | None, Option(metavar="DATA", help="Labelled rows to score, which nothing learns from.")
    ] = None,
    test_labels: Annotated[Path | None, Option(metavar="FILE", help="A table of id,label for the test file.")] = None,
    method: Method = "auto",
    prior: Priors = None,
    json: Json = False,
    seed: Seed = 0,
) -> None:
    """Estimate accuracy, and whether BNM beats the labels alone."""
    if test_labels is not None and test is None:
        raise InputError("--test-labels needs --test, the rows that they label. Add it, or leave --test-labels out.")
    dataset = flags.read_labelled(data)
    extra: dict[str, Any] = {}
    if test is not None:
        held = flags.read(test, labels=test_labels, classes=None, store=None)
        extra = {"test": (held.features, held.labels), "test_ids": held.ids}
    with progress_bars() as progress:
        found = bnm.evaluate(
            **flags.arguments(dataset), **extra, scheme=scheme, folds=folds, method=method,
            priors=priors(prior), seed=seed, progress=progress,
        )  # fmt: skip
    say_json(found.summary()) if json else say("\n".join([str(found), *dataset.notes]))


@with_flags
def sweep(
    data: Data, flags: DataFlags, precision: Precision = 0.9, prior: Priors = None, json: Json = False, seed: Seed = 0
) -> None:
    """Show what other settings would accept, and how rightly."""
    dataset = flags.read_labelled(data)
    with progress_bars() as progress:
        found = bnm.sweep(
            **flags.arguments(dataset),
            precision=precision,
            priors=priors(prior),
            seed=seed,
            progress=progress,
        )
    say_json(found.summary()) if json else say("\n".join([str(found), *dataset.notes]))
