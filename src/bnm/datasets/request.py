"""What a split is asked to be, and the presets of the usual benchmarks."""

from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

from bnm.errors import InputError, first_few

VAL, TEST = 0.1, 0.2
DUPLICATES = ("near", "exact", "none")
# Named for the total number of labels, as the papers' tables are, or for the percentage.
PRESETS: dict[str, dict[str, Any]] = {
    **{f"cifar10-{10 * count}": {"per_class": (count,)} for count in (4, 25, 100, 400)},
    **{f"cifar100-{100 * count}": {"per_class": (count,)} for count in (4, 25, 100)},
    **{f"mnist-{10 * count}": {"per_class": (count,)} for count in (5, 10)},
    **{f"{name}-1000": {"per_class": (100,)} for name in ("svhn", "stl10")},
    **{f"imagenet-{percent}pct": {"fraction": (percent / 100,)} for percent in (1, 10)},
    **{f"coco-{percent}pct": {"fraction": (percent / 100,)} for percent in (1, 2, 5, 10)},
    "fixmatch": {"val": 0, "duplicates": "none", "labeled_in_pool": True},
}


@dataclass(frozen=True)
class Request:
    """Each field is the flag of the same name. Every seed is combined with every size."""

    per_class: tuple[int, ...] = ()
    fraction: tuple[float, ...] = ()
    budget: tuple[int, ...] = ()
    cap: int | None = None
    indices: Any = None
    preset: str | None = None
    val: float | None = None
    test: float | None = None
    seed: tuple[int, ...] = (0,)
    holdout_seed: int | None = None
    duplicates: str | None = None
    labeled_in_pool: bool = False
    resplit: bool = False
    scene_clusters: int | None = None
    encoder: str | None = None
    author: str | None = None
    command: str | None = None

    @property
    def sizes(self) -> list[tuple[str, Any]]:
        """Each kind of size and its amount, smallest first."""
        kinds = [(kind, amount) for kind in ("per_class", "fraction", "budget") for amount in getattr(self, kind)]
        return sorted(set(kinds)) or [("all" if self.indices is None else "indices", None)]

    def checked(self) -> "Request":
        """This request with its preset filled in, once it is known to make sense."""
        if self.preset is not None and self.preset not in PRESETS:
            raise InputError(f"--preset is {self.preset!r}. Choose one of {', '.join(map(repr, PRESETS))}.")
        fixed = PRESETS.get(self.preset or "", {})
        for key, value in fixed.items():
            given = getattr(self, key)
            if given is not None and given is not False and given not in ((), value):
                raise InputError(f"--preset {self.preset} sets {_flag(key)} itself. Leave out one of the two.")
        request = replace(self, **fixed)
        ways = [_flag(key) for key in ("per_class", "fraction", "budget") if getattr(request, key)]
        if len(ways := ways + ["--indices"] * (self.indices is not None)) > 1:
            raise InputError(f"{' and '.join(ways)} each set the number of labels. Pass only one.")
        if request.cap is not None and not (request.budget or request.fraction):
            raise InputError("--cap limits the largest class within a --budget or --fraction. Pass one of those too.")
        least = {"per_class": 1, "budget": 1, "cap": 1, "scene_clusters": 2, "seed": 0, "holdout_seed": 0}
        for key, lowest in least.items():
            values = getattr(request, key)
            for value in values if isinstance(values, tuple) else [] if values is None else [values]:
                if not isinstance(value, Integral) or int(value) < lowest:
                    raise InputError(f"{_flag(key)} must be a whole number from {lowest}, not {value!r}.")
        for share in request.fraction:
            if not isinstance(share, Real) or not 0 < float(share) <= 1:
                raise InputError(f"--fraction must be above 0 and at most 1, as 0.1 for 10%, not {share!r}.")
        for key, size in (("val", request.val), ("test", request.test)):
            if size is not None and not (isinstance(size, Real) and (0 <= size < 1 or (size > 1 and size % 1 == 0))):
                raise InputError(f"--{key} must be a share under 1, as 0.1, or a number of rows from 2, not {size!r}.")
        check_duplicates(request.duplicates)
        seeds = tuple(dict.fromkeys(request.seed)) or (0,)
        return replace(request, duplicates=request.duplicates or DUPLICATES[0], seed=seeds)


def check_duplicates(kind: str | None) -> None:
    if kind not in (None, *DUPLICATES):
        raise InputError(f"--duplicates is {kind!r}. Choose one of {first_few(DUPLICATES)}.")


def share_of(share: float, total: int) -> int:
    """`round(share * total)` in decimal arithmetic, where 0.1 is exactly a tenth."""
    return round(Fraction(str(float(share))) * total)


def _flag(key: str) -> str:
    return "--" + key.replace("_", "-")
