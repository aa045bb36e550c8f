"""`bnm trace`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from bnm.cli.flags import Count, DateFormat, Encoding, Open, Port, RunOut, Seed, StoreFile, Strategy
from bnm.cli.labelling import open_page
from bnm.cli.terminal import progress_bars, say
from bnm.errors import InputError


def trace(
    issues: Annotated[Path, Option(metavar="FILE", help="A table, Jira's CSV export, or `gh issue list --json`.")],
    out: RunOut,
    commits: Annotated[Path | None, Option(metavar="FILE", help="A table of sha,message,author,date,files.")] = None,
    repo: Annotated[Path | None, Option(metavar="DIR", help="A git clone, in place of --commits.")] = None,
    links: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Known issue_id,sha, or a filled-in sheet. Repeatable.")
    ] = None,
    window: Annotated[
        float | None, Option(metavar="DAYS", help="How long after an issue's closing commits count.  [default: 60]")
    ] = None,
    selection: Annotated[
        str | None,
        Option(metavar="NAME", help="cbst, crest, simis or cbst-adjust; none for no pseudo-labels.  [default: simis]"),
    ] = None,
    rounds: Annotated[int | None, Option(metavar="N", help="Rounds of pseudo-labelling.  [default: 4]")] = None,
    suggest: Annotated[Path | None, Option(metavar="FILE", help="Also write a sheet of pairs to answer.")] = None,
    n: Count = 20,
    page: Annotated[bool, Option("--page", help="Then ask about pairs in a local page.")] = False,
    strategy: Strategy = "margin",
    store: StoreFile = None,
    encoding: Encoding = None,
    date_format: DateFormat = None,
    port: Port = 0,
    browser: Open = True,
    seed: Seed = 0,
) -> None:
    """Find the issue of each commit that does not name it."""
    from bnm import io
    from bnm.api.arguments import one_of
    from bnm.api.certificate import counted
    from bnm.ask.strategies import STRATEGIES
    from bnm.io.sheets import check_sheet_out
    from bnm.io.store import Store, store_path
    from bnm.trace import candidates, learning, linking, outputs
    from bnm.trace.project import read_project

    chosen = None if selection == "none" else selection or learning.DEFAULT_SELECTION
    settings = linking.Settings.checked(chosen, learning.ROUNDS if rounds is None else rounds, seed)
    one_of(strategy, "--strategy", tuple(STRATEGIES))
    options = io.ReadOptions(encoding=encoding, date_format=date_format)
    # The label's name keeps these answers apart from those of `bnm label` on the same issues.
    kept = store_path(issues, io.ReadOptions(store=store, label="links"))
    if page and kept is None:
        raise InputError("--page needs a store for its answers. Name a file with --store, or leave --store out.")
    inputs = [path for path in (issues, commits, repo, kept, *(links or ())) if path is not None]
    outputs.check_folder(out, inputs)
    if suggest is not None:
        check_sheet_out(suggest, inputs, "--suggest")
        if suggest.resolve() in [(out / name).resolve() for name in outputs.FILES]:
            raise InputError(f"--suggest is {suggest}, which this run writes itself. Choose another name.")

    with progress_bars() as progress:
        days = candidates.WINDOW if window is None else window
        project = answered = read_project(issues, commits, repo, links, days, options, progress)
        if kept is not None and (page or store or kept.exists()):
            answers = Store(kept, project.pairs.identity(), create=page)
            answered = project.answered(answers.labels(), answers.notes())
        found = settings.apply(answered, progress)
        summary = found.save(out, progress)
    say(f"{outputs.summary_text(summary)}\n\nWrote {out}.")
    if suggest is not None:
        io.write_table(sheet := found.suggest(n, strategy), suggest)
        then = "Fill in its label column with yes or no, then pass it as --links."
        say(f"Wrote {counted(len(sheet), 'pair')} to {suggest}. {then}")
    if page:
        from bnm.web.pairs import PairTask

        say(f"Answers are kept in {kept}.")
        open_page(PairTask(project, answers.identity, settings, strategy, out), answers, port, browser)
