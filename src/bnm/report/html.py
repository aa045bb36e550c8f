"""A summary as HTML: the report, which is one offline file, and a short form for notebooks."""

from functools import cache
from typing import Any, NamedTuple

import jinja2

from bnm.io.templates import templates_of

# The most classes or columns listed; and the most rounds, notes, or classes in a notebook. summary.json has them all.
LINES, SHORT_LINES = 300, 12
# Characters shown of a class's name or an id, and of a message. With the limits on rows, they hold a page under 5 MB.
NAME_LENGTH, MESSAGE_LENGTH = 48, 600
# Tableau 10's hues, darkened to show on white. Further classes step round the colour wheel by the golden angle.
COLOURS = ("#3b75c4", "#f08518", "#2f9e4f", "#d93f42", "#9161cf", "#14aab4", "#e668b3", "#96603f", "#b5a800", "#66788a")
GOLDEN_ANGLE = 137.5


class Row(NamedTuple):
    """A row on the map. The page's script reads the fields in this order."""

    id: str
    text: str
    code: int  # its class's place in the summary
    status: str
    confidence: float
    x: float
    y: float
    deciders: list[tuple[int, float]]  # positions of labelled rows, and their shares
    before: object  # the label that an existing model's scores gave


def page(summary: dict[str, Any], rows: dict[int, Row], pointed: dict[str, list[int]], changed: list[int]) -> str:
    """The report. `rows` holds the map's rows by position, with those `pointed` to by findings and those `changed`."""
    data = {
        "rows": [(at, _clip(row.id), *row[1:-1]) for at, row in rows.items()],
        "classes": {
            code: (_clip(summary["classes"][code]["label"]), _colour(code))
            for code in sorted({row.code for row in rows.values()})
        },
    }
    labelled = sum(row.status == "given" for row in rows.values())
    return _render(
        "page.html", summary, LINES, rows=rows, labelled=labelled, pointed=pointed, changed=changed, data=data
    )


def short_form(summary: dict[str, Any]) -> str:
    """The verdict and the largest classes, with no script, and with styles that touch nothing around them."""
    return _render("short.html", summary, SHORT_LINES)


def recertified(report: str, summary: dict[str, Any]) -> str:
    """A written report with the summary's certificate in place of its own. Users' text cannot hold the markers."""
    before, _, rest = report.partition("<!--certificate-->")
    part = environment().get_template("certificate.html").render(s=summary)
    return before + part + rest.partition("<!--/certificate-->")[2]


def _render(template: str, summary: dict[str, Any], lines: int, **values: Any) -> str:
    largest = sorted(enumerate(summary["classes"]), key=lambda pair: -pair[1]["share"])[:lines]
    return (
        environment()
        .get_template(template)
        .render(s=summary, lines=lines, short=SHORT_LINES, largest=largest, **values)
    )


def _clip(value: object, length: int = NAME_LENGTH) -> str:
    """The value as text, without its middle if it is long: paths differ at the end, and names at the start."""
    text = str(value)
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def _figure(value: float | None, form: str = ".0%") -> str:
    return "–" if value is None else format(value, form)


def _colour(code: int) -> str:
    return COLOURS[code] if code < len(COLOURS) else f"hsl({code * GOLDEN_ANGLE % 360:.0f} 65% {38 + code % 3 * 9}%)"


@cache
def environment() -> jinja2.Environment:
    made = templates_of("bnm.report")
    made.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    made.filters |= {
        "name": _clip,
        "message": lambda text: _clip(text, MESSAGE_LENGTH),
        "colour": _colour,
        "number": "{:,}".format,
        "figure": _figure,
    }
    return made
