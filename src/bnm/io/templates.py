"""How every page's templates are filled."""

import jinja2


def templates_of(package: str) -> jinja2.Environment:
    """The package's `templates` folder. Every value is escaped, except in `.txt`, and a missing one is an error."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package),
        autoescape=jinja2.select_autoescape(disabled_extensions=("txt",), default=True),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
