"""How long stages say where they are, without knowing of any terminal."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called as `progress(stage, done, total)`, from the calling thread."""


def silent(stage: str, done: int, total: int) -> None:
    """Report nothing."""
