"""Fills the templates of the audit and of the store's plot."""

from functools import cache
from typing import Any


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(**values)


@cache
def _environment() -> Any:
    from bnm.io.templates import templates_of

    environment = templates_of("bnm.datasets")
    environment.filters["form"] = format
    # An id could otherwise hold a terminal's escape codes.
    environment.filters["printable"] = lambda text: "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return environment
