"""`bnm label`, `bnm store` and `bnm studio`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import bnm
from bnm.cli.data import DataFlags, LabelFlags, with_flags
from bnm.cli.flags import Count, Data, Open, Port, Precision, RunOut, Seed, Strategy
from bnm.cli.running import write_folder
from bnm.cli.terminal import progress_bars, say
from bnm.errors import InputError

if TYPE_CHECKING:
    from bnm.io import Dataset
    from bnm.io.store import Store
    from bnm.web.task import Task


@with_flags
def label(
    data: Data,
    flags: DataFlags,
    out: RunOut = Path("bnm-run"),
    strategy: Strategy = "coverage",
    precision: Precision = 0.9,
    port: Port = 0,
    browser: Open = True,
    seed: Seed = 0,
) -> None:
    """Label the rows that help most in a local page.

    Each answer is saved at once. The page can certify the result, and export it to --out.
    """
    from bnm import io
    from bnm.api import arguments, outputs
    from bnm.ask.strategies import STRATEGIES
    from bnm.io.answers import with_store
    from bnm.web.rows import Rows

    arguments.one_of(strategy, "--strategy", tuple(STRATEGIES))
    arguments.share(precision, "--precision", ends=False)
    dataset, answers = _with_store(data, flags, create=True)
    io.check_out(out, [*dataset.inputs, answers.path], outputs.OPTIONAL)
    encoding = {name: value for name, value in flags.arguments(dataset).items() if name != "ids"}
    encoding["y"] = with_store(dataset.labels, answers, flags.options())
    with progress_bars() as progress:
        graph = bnm.build_graph(**encoding, seed=seed, earlier=out, progress=progress)

    def write(result: Any, certificates: Sequence[Any]) -> str:
        write_folder(result, dataset, flags, out)
        for certificate in certificates:
            certificate.save(out)
        return f"Wrote {out.absolute()}."

    say("\n".join([*dataset.notes, *answers.notes(), f"Answers are kept in {answers.path}."]))
    open_page(Rows(dataset, flags.options(), graph, write, strategy, precision=precision), answers, port, browser)


def open_page(task: "Task", answers: "Store", port: int, browser: bool) -> None:
    """Serve the page until Ctrl-C."""
    import threading
    import webbrowser

    from bnm.web.server import serve

    def ready(url: str) -> None:
        say(f"Open {url}\nCtrl-C stops the page.")
        if browser:
            # A browser that runs in the terminal does not return, and would wait for the server.
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    serve(task, answers, port, ready)


@with_flags
def store(
    data: Data,
    flags: LabelFlags,
    add: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Import a labels file or a Label Studio export. Repeatable.")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the labels, and who chose each row.")] = None,
) -> None:
    """Show, add to or write out the data's label store."""
    import polars as pl

    from bnm import io
    from bnm.io.answers import with_stores
    from bnm.io.label_files import gather_labels
    from bnm.io.store import IMPORTED

    dataset, answers = _with_store(data, flags, create=bool(add))
    if out is not None:
        io.check_table_out(out, [*dataset.inputs, *(add or ()), answers.path])
    lines = []
    if add:
        options = flags.options(labels=add)
        found = gather_labels(dataset.ids, None, options, data.name)
        found, _ = with_stores(found, None, dataset.identity, options)
        names, known = [str(name) for name in found.classes.tolist()], answers.labels()
        filed = {row: names[code] for row, code in enumerate(found.codes.tolist()) if code >= 0}
        new = {row: name for row, name in filed.items() if io.label_key(name) != io.label_key(known.get(row))}
        answers.add(new, IMPORTED)
        lines += [*found.notes, f"Imported {len(new):,} labels; {len(new.keys() & known):,} replace an earlier answer."]
    lines += answers.notes() or [f"{answers.path} holds no labels."]
    if out is not None:
        rows = [(dataset.ids[row], one.label, one.chosen_by, one.time) for row, one in sorted(answers.taught().items())]
        schema = dict.fromkeys(("id", "label", "chosen_by", "time"), pl.String)
        io.write_table(pl.DataFrame(rows, schema, orient="row"), out)
        lines.append(f"Wrote {out}.")
    say("\n".join(lines))


@with_flags
def studio(
    data: Data,
    out: Annotated[Path, Option(metavar="FILE", help="The tasks, as .json. Their config goes beside them, as .xml.")],
    flags: DataFlags,
    n: Count = 100,
    everything: Annotated[bool, Option("--all", help="Every unlabelled row, in the data's order.")] = False,
    seed: Seed = 0,
) -> None:
    """Write tasks for Label Studio, with our predictions. --labels reads its export back."""
    import numpy as np

    from bnm import io
    from bnm.api.asking import suggestions
    from bnm.io.atomic import check_file_out
    from bnm.io.studio_tasks import write_tasks

    dataset, config = flags.read(data), out.with_suffix(".xml")
    if out.suffix.lower() != ".json":
        raise InputError(f"--out is {out}. Name a file that ends in .json.")
    for path in (out, config):
        check_file_out(path)
        io.refuse_input(path, dataset.inputs)
    codes = dataset.labels.codes
    if not len(dataset.labels.classes):
        raise InputError("Label Studio needs the classes. Name each with --class, or give some labels.")
    if (codes >= 0).all():
        raise InputError(f"Every row of {data} has a label, so there are no tasks to write.")
    with progress_bars() as progress:
        arguments: dict[str, Any] = flags.arguments(dataset) | {"seed": seed, "progress": progress}
        result = bnm.run(**arguments) if len(set(codes[codes >= 0])) > 1 else None
        if everything:
            rows = np.flatnonzero(codes < 0)
        else:
            rows = (suggestions(**arguments, n=n) if result is None else suggestions(result, n=n, seed=seed)).rows
    labels, scores = (None, None) if result is None else (result.labels, result.confidence)
    write_tasks(dataset, rows.tolist(), labels, scores, out, config)
    say("\n".join([*dataset.notes, f"Wrote {len(rows):,} tasks to {out}, and their labelling config to {config}."]))


def _with_store(data: Path, flags: LabelFlags, create: bool) -> tuple["Dataset", "Store"]:
    """The data with the labels of its files alone, and its own store."""
    from bnm.datasets import is_split
    from bnm.io.answers import open_store
    from bnm.io.store import NO_STORE, store_path

    path = store_path(data, flags.options())
    if path is None:
        raise InputError(f"--store is {NO_STORE}, but this command works on a store. Name a file, or leave it out.")
    if data.is_dir() and is_split(data):
        raise InputError(f"{data} is a split, whose labels are fixed. Label its source, or add some with `bnm grow`.")
    others = [named for named in flags.labels or () if named.resolve() != path.resolve()]
    dataset = replace(flags, labels=others).read(data, store=NO_STORE)
    answers = open_store(data, dataset.identity, flags.options(), create)
    if answers is None:
        raise InputError(f"There is no label store at {path}. `bnm label` or `bnm store --add` makes one.")
    return dataset, answers
