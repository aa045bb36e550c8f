"""`bnm suggest` and `bnm certify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnm.cli.data import Data, DataFlags, FileFlags, Json, Seed, with_flags
from bnm.cli.terminal import progress_bars, say, say_json


@with_flags
def suggest(
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The sheet to write, in the format of its suffix.")],
    flags: DataFlags,
    n: Annotated[int, Option("-n", "--n", help="How many rows.")] = 20,
    strategy: Annotated[str, Option(help="coverage, margin, flqmi (for rare positives) or random.")] = "coverage",
    positive: Annotated[str | None, Option(metavar="CLASS", help="The class that flqmi seeks.")] = None,
    seed: Seed = 0,
) -> None:
    """Write a sheet of the rows that are best to label next. Fill it in, and pass it as --labels."""
    from bnm.api.asking import suggestions
    from bnm.api.certificate import counted
    from bnm.io import sheets

    dataset = flags.read(data)
    sheets.check_sheet_out(out, dataset.inputs)
    with progress_bars() as progress:
        found = suggestions(
            **flags.arguments(dataset), n=n, seed=seed, strategy=strategy, positive=positive,
            progress=progress,
        )  # fmt: skip
    ending = "No row is left to suggest."
    if len(found.rows):
        sheets.write_sheet(out, found.ids, dataset, found.reasons)
        ending = (
            f"Wrote {counted(len(found.rows), 'row')} to {out}. Fill in its label column, then pass it as --labels."
        )
    say("\n".join([*dict.fromkeys([*dataset.notes, *found.notes]), ending]))


@with_flags
def certify(
    run: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    flags: FileFlags,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="Its data, to show on the sheets.")] = None,
    labels: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Answers beyond those on the sheets in DIR. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the next sheet here, and not in DIR.")] = None,
    error: Annotated[float | None, Option(help="The share that may be wrong.  [default: 0.05]")] = None,
    confidence: Annotated[float | None, Option(help="That the certificate is right.  [default: 0.9]")] = None,
    budget: Annotated[int | None, Option(help="The most labels. Raise it to go on.  [default: 300]")] = None,
    only: Annotated[str | None, Option("--class", metavar="NAME", help="Certify this class by itself.")] = None,
    seed: Annotated[int | None, Option(help="Seeds the audit's sample.  [default: 0]")] = None,
    as_json: Json = False,
) -> None:
    """Certify a run by a random audit: fill in the sheet that this writes, and run it again until it is done."""
    from bnm.api.certified_runs import audit_by_sheet

    dataset = None if data is None else flags.read(data)
    terms = {"error": error, "confidence": confidence, "budget": budget, "seed": seed}
    chosen = {name: value for name, value in terms.items() if value is not None}
    certificate, sheet = audit_by_sheet(run, chosen, only, labels or [], flags.options(), dataset, out)
    if as_json:
        return say_json(certificate.summary() | {"sheet": sheet})
    lines = [certificate.message]
    if certificate.certified or not sheet:
        lines.append(f"Wrote the certificate and certified.csv to {run}.")
    if sheet:
        start, again = "To go on, fill" if certificate.certified else "Fill", f" with --labels {sheet}" if out else ""
        lines.append(
            f"{start} in the label column of {sheet}, with ? where you cannot tell, and run this again{again}."
        )
        if data is None:
            lines.append(f"To have each row's cells on the sheet, name the data too: bnm certify {run} DATA")
    elif certificate.left_out:
        lines.append("To audit one class, add --class NAME.")
    return say("\n".join(lines))
