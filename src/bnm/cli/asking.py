"""`bnm suggest` and `bnm certify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bnm.cli.data import DataFlags, FileFlags, with_flags
from bnm.cli.flags import SEEDS, Count, Data, Json, Run, Seed, Strategy
from bnm.cli.terminal import progress_bars, say, say_json


@with_flags
def suggest(
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The sheet to write, in the format of its suffix.")],
    flags: DataFlags,
    n: Count = 20,
    strategy: Strategy = "coverage",
    positive: Annotated[str | None, Option(metavar="NAME", help="The class that flqmi seeks.")] = None,
    seed: Seed = 0,
) -> None:
    """Write a sheet of the rows that are best to label next.

    Fill it in, and pass it as --labels.
    """
    from bnm.api.asking import suggestions
    from bnm.api.certificate import counted
    from bnm.datasets import is_split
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
        then = f"run: bnm grow {data} {out}" if data.is_dir() and is_split(data) else "pass it as --labels."
        ending = f"Wrote {counted(len(found.rows), 'row')} to {out}. Fill in its label column, then {then}"
    say("\n".join([*dict.fromkeys([*dataset.notes, *found.notes]), ending]))


@with_flags
def certify(
    run: Run,
    flags: FileFlags,
    data: Annotated[Path | None, Argument(metavar="DATA", help="Its data, to show on the sheets.")] = None,
    labels: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Answers beyond those on the sheets in RUN. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the next sheet here, and not in RUN.")] = None,
    error: Annotated[
        float | None, Option(metavar="SHARE", help="The share that may be wrong.  [default: 0.05]")
    ] = None,
    confidence: Annotated[
        float | None, Option(metavar="SHARE", help="The chance that the certificate is right.  [default: 0.9]")
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="N", help="The most labels. Raise it to go on.  [default: 300]")
    ] = None,
    only: Annotated[str | None, Option("--class", metavar="NAME", help="Certify this class by itself.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help=f"{SEEDS}  [default: 0]")] = None,
    as_json: Json = False,
) -> None:
    """Guarantee a run's error rate by a random audit.

    Fill in the sheet that this writes, and run it again until it is done.
    """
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
