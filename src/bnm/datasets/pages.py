"""Fills the templates of the audit and of the store's plot."""

from functools import cache
from typing import Any

import numpy as np

# The side of the audit's map, and the margin that keeps its outermost points whole.
MAP_SIDE, MAP_MARGIN = 480, 8


def render(template: str, **values: Any) -> str:
    """HTML and SVG templates escape every value."""
    return _environment().get_template(template).render(**values)


def scatter(points: dict[str, list[list[float]]]) -> dict[str, list[list[float]]]:
    """The points, moved and scaled to fill the map."""
    every = np.concatenate(list(points.values()))
    scale = (MAP_SIDE - 2 * MAP_MARGIN) / np.maximum(np.ptp(every, axis=0), np.finfo(np.float32).tiny)
    return {key: ((own - every.min(axis=0)) * scale + MAP_MARGIN).round(1).tolist() for key, own in points.items()}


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
    environment.globals["map_side"] = MAP_SIDE
    environment.filters["form"] = format
    # An id could otherwise hold a terminal's escape codes.
    environment.filters["printable"] = lambda text: "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    return environment
