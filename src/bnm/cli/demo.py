"""`bnm demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import bnm
from bnm.cli.flags import Seed
from bnm.cli.terminal import say

LABELS_PER_CLASS = 2


def demo(
    out: Annotated[Path | None, Option(metavar="DIR", help="Write the run folder too.")] = None, seed: Seed = 0
) -> None:
    """Label scikit-learn's digits from 2 labels a class, offline."""
    import numpy as np
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import normalize

    from bnm.learn.selection import rank_in_class

    X, truth = load_digits(return_X_y=True)
    given = rank_in_class(truth, np.random.default_rng(seed).random(len(truth))) < LABELS_PER_CLASS
    result = bnm.run(X, np.where(given, truth, -1), seed=seed)
    alone = LogisticRegression(C=30, max_iter=1000).fit(normalize(X[given]), truth[given]).predict(normalize(X))
    right, accepted = result.labels == truth, result.accepted
    lines = [
        f"{len(truth):,} handwritten digits, {given.sum()} of them labelled. Accuracy on the other {(~given).sum():,}:",
        f"  labels alone (logistic regression)  {np.mean(alone[~given] == truth[~given]):.1%}",
        f"  BNM                                 {right[~given].mean():.1%}",
    ]
    if accepted.any():
        lines.append(
            f"BNM accepted {accepted.sum():,} labels as fit to train on; {right[accepted].mean():.1%} are right."
        )
    if out is not None:
        result.save(out)
        lines.append(f"Wrote {out}.")
    say("\n".join(lines))
