"""`bnm run` and `bnm predict`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bnm
from bnm.cli import cluster
from bnm.cli.cluster import SampleRows, Scheduler
from bnm.cli.data import DataFlags, FileFlags, ModelFlags, with_flags
from bnm.cli.flags import Data, Method, Precision, Priors, Run, RunOut, Seed, priors, threshold
from bnm.cli.terminal import progress_bars, say
from bnm.errors import InputError

if TYPE_CHECKING:
    from bnm.api.result import Result
    from bnm.io import Dataset

Scores = Annotated[Path | None, Option(metavar="FILE", help="An existing model's probabilities or logits, to correct.")]
Beside = Annotated[bool, Option("--beside", help="Write the predictions beside the data's own columns.")]
Least = Annotated[list[str] | None, Option(metavar="[CLASS=]VALUE", help="Replaces this gate's threshold. Repeatable.")]


@with_flags
def run(
    data: Data,
    out: RunOut,
    flags: DataFlags,
    scores: Scores = None,
    beside: Beside = False,
    method: Method = "auto",
    precision: Precision = 0.9,
    prior: Priors = None,
    min_confidence: Least = None,
    min_margin: Least = None,
    min_stability: Least = None,
    cap: Annotated[
        float | None, Option(metavar="TIMES", help="Accept at most this many times a class's labels.")
    ] = None,
    selection: Annotated[
        str | None, Option(metavar="NAME", help="cbst, crest, simis or cbst-adjust, in place of the gates.")
    ] = None,
    rounds: Annotated[
        int | None, Option(metavar="N", help="The most rounds, with logistic regression as the student.")
    ] = None,
    k: Annotated[int | None, Option(metavar="N", min=1, help="Neighbours of each row.")] = None,
    score_test: Annotated[bool, Option("--score-test", help="Score a split's test set too. Do it once.")] = False,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    sample: SampleRows = None,
) -> None:
    """Label every row, and mark the labels fit to train on."""
    settings: dict[str, Any] = {
        "method": method, "precision": precision, "priors": priors(prior),
        "min_confidence": threshold(min_confidence, "--min-confidence"),
        "min_margin": threshold(min_margin, "--min-margin"),
        "min_stability": threshold(min_stability, "--min-stability"),
        "cap": cap, "selection": selection, "rounds": rounds, "k": k, "seed": seed,
    }  # fmt: skip
    if scheduler is not None:
        settings |= {"scores": scores, "beside": beside, "score_test": score_test, "sample": sample}
        cluster.run(data, out, scheduler, flags, settings)
        return
    if sample is not None:
        raise InputError("--sample needs --scheduler: one machine fits on every row. Add it, or leave --sample out.")

    from bnm import io
    from bnm.api import outputs
    from bnm.api.certified_runs import CERTIFICATE
    from bnm.report.text import run_text

    dataset = flags.read(data) if scores else flags.read_labelled(data)
    beside_name = f"labelled{io.beside_suffix(dataset)}"
    io.check_out(out, [*dataset.inputs, *filter(None, [scores])], [*outputs.OPTIONAL, *[beside_name] * beside])
    was_certified = (out / CERTIFICATE).exists()
    with progress_bars() as progress:
        settings |= {"scores": _scores(scores, dataset, flags), "earlier": out, "progress": progress}
        result = bnm.run(**flags.arguments(dataset), **settings)
        summary = write_folder(result, dataset, flags, out, beside_name if beside else None, score_test)
    say(f"{run_text(summary)}\n\nWrote {out}.")
    if was_certified and not (out / CERTIFICATE).exists():
        say(f"The earlier run's certificate went with its predictions. To audit these, run: bnm certify {out} {data}")


def write_folder(
    result: "Result",
    dataset: "Dataset",
    flags: FileFlags,
    out: Path,
    beside: str | None = None,
    score_test: bool = False,
) -> dict[str, Any]:
    """Write the run folder, with the data and its predictions in the file `beside`, and return the summary."""
    from bnm import io
    from bnm.api import assessing, outputs
    from bnm.api.reading import as_read

    result = as_read(result, dataset, flags.date_format)
    summary = result.summary()
    summary["held_out"] = {
        name: asdict(assessing.score_test(result, part.features, part.labels, part.ids, name, refuse_shared=False))
        for name, part in dataset.held_out.items()
        if name != "test" or score_test or dataset.inputs[0].joinpath("test").is_dir()
    }

    def more(staging: Path) -> None:
        if beside:
            io.write_beside(dataset, result.table().select(outputs.COLUMNS), staging / beside)

    outputs.write_run(result, out, summary, more)
    return summary


@with_flags
def predict(
    model: Run,
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The table to write, by its suffix; a folder for --scheduler.")],
    flags: ModelFlags,
    scores: Scores = None,
    beside: Beside = False,
    scheduler: Scheduler = None,
) -> None:
    """Label new rows with an earlier run's model."""
    if scheduler is not None:
        cluster.predict(model, data, out, scheduler, flags, {"scores": scores, "beside": beside})
        return

    from bnm import io
    from bnm.api.outputs import COLUMNS
    from bnm.api.reading import read_alike

    fitted = bnm.load(model, flags.cache, flags.device)
    dataset = flags.read(data, **read_alike(fitted, flags.date_format))
    io.check_table_out(out, [*dataset.inputs, *filter(None, [scores]), *model.glob("*.csv")])
    with progress_bars() as progress:
        found = fitted.predict(dataset.features, _scores(scores, dataset, flags), ids=dataset.ids, progress=progress)
    table = found.table().select(COLUMNS)
    io.write_beside(dataset, table, out) if beside else io.write_table(table, out)
    say("\n".join([cluster.counts_text(found.counts), *dataset.notes, *found.notes, f"Wrote {out}."]))


def _scores(path: Path | None, dataset: "Dataset", flags: FileFlags) -> Any:
    from bnm.io import read_scores

    if path is None:
        return None
    matrix, names = read_scores(path, dataset.ids, flags.options())
    return matrix if names is None else dict(zip(names, matrix.T, strict=True))
