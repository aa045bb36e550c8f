"""Flags read the same in every command, and as docs/commands.md says."""

import re
from collections import defaultdict
from pathlib import Path

from typer.main import get_command

from bnm.cli import app

COMMANDS = get_command(app).commands
REFERENCE = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
# The commands in which a flag means something of their own. Each command's --out is its own.
OWN = {
    "--budget": {"split"},
    "--cap": {"split"},
    "--test": {"split"},
    "--class": {"certify"},
    "--labels": {"certify"},
    "--rounds": {"trace"},
    "--selection": {"trace"},
    "--seed": {"certify", "split"},
    "--out": set(COMMANDS),
}


def test_every_value_has_a_metavar_and_help():
    values = [one for command in COMMANDS.values() for one in command.params if not getattr(one, "is_flag", False)]
    assert [one.name for one in values if not (one.help and re.match(r"\[?[A-Z]", one.metavar or ""))] == []


def test_a_shared_flag_reads_the_same_everywhere_and_is_in_the_reference():
    readings = defaultdict(list)
    for name, command in COMMANDS.items():
        for one in command.params:
            if one.opts[0].startswith("-") and name not in OWN.get(one.opts[0], ()):
                readings[one.opts[0]].append((one.metavar, one.help))
    assert {flag: set(found) for flag, found in readings.items() if len(set(found)) > 1} == {}
    shared = [f"{flag} {found[0][0] or ''}".strip() for flag, found in readings.items() if len(found) > 2]
    assert len(shared) > 20 and [usage for usage in shared if f"`{usage}`" not in REFERENCE] == []


def test_the_reference_lists_every_command():
    assert set(re.findall(r"^\| `bnm (\w+)", REFERENCE, re.MULTILINE)) == set(COMMANDS)
