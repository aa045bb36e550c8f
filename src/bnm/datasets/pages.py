"""Fills the templates of the audit and of the store's plot."""

from functools import cache
from typing import Any


def render(template: str, **values: Any) -> str:
    """HTML and SVG templates escape every value."""
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Any:
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("bnm.datasets"),
        autoescape=jinja2.select_autoescape(("html", "svg")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["form"] = format
    # An id could otherwise hold a terminal's escape codes.
    environment.filters["printable"] = lambda text: "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return environment
