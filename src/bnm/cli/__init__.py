"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import re
import sys

import typer

from bnm import __version__
from bnm.cli import asking, assessing, demo, labelling, running, splits, trace
from bnm.errors import InputError

# The exit code after Ctrl-C, as a shell's: 128 + SIGINT.
INTERRUPTED = 130

app = typer.Typer(
    help="Label many rows from a few labels, and know which of the new labels can be trusted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (running.run, running.predict, assessing.check, assessing.evaluate, assessing.sweep, demo.demo):
    app.command()(command)
for command in (asking.suggest, asking.certify):
    app.command()(command)
for command in (labelling.label, labelling.store, labelling.studio):
    app.command()(command)
for command in (splits.split, splits.audit, splits.grow, splits.export, trace.trace):
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"bnm {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: bool = typer.Option(False, "--version", callback=_version, is_eager=True, help="Show the version."),
) -> None:
    pass


def main() -> None:
    """Bad input exits 2, which leaves 1 for a grave finding."""
    try:
        app()
    except BaseException as error:
        if _interrupted(error):
            typer.echo("Stopped. No file is half written. Run the command again to finish.", err=True)
            sys.exit(INTERRUPTED)
        if isinstance(error, InputError):
            _fail(_naming_flag(str(error), sys.argv[1:]))
        if isinstance(error, OSError):
            from bnm.io.atomic import WriteError

            mend = "" if isinstance(error, WriteError) else ". Check the path, its permissions and the free space."
            _fail(f"{error}{mend}")
        if isinstance(error, MemoryError):
            _fail(
                "Out of memory. Save the rows as a folder of Parquet shards and pass --scheduler local, or run on a "
                "sample of them and label the rest with `bnm predict`."
            )
        raise


def _naming_flag(message: str, words: list[str]) -> str:
    """The library's messages start with its keyword, as `min_margin is`, where a person typed `--min-margin`."""
    if not (start := re.match(r"(\w+) (is|names|leaves) ", message)) or start[1] in words:
        return message
    flag = "--prior" if start[1] == "priors" else "--" + start[1].replace("_", "-")
    return flag + message.removeprefix(start[1]) if any(word.partition("=")[0] == flag for word in words) else message


def _interrupted(error: BaseException | None) -> bool:
    """Whether Ctrl-C is behind `error`. Libraries turn it into errors of their own, as when it stops an import."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__context__ or error.__cause__
    return error is not None


def _fail(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
