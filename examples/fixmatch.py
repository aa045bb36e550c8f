"""FixMatch on 28 × 28 digits with ten labels a class, through BNM's split, loader and pseudo-label store.

    python examples/fixmatch.py DIGITS.npz --seed 1 [--labels-only]

The file holds `X`, grey pixels from 0 to 255, and `y`. Without it, scikit-learn's small digits are used.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import nn
from torch.nn.functional import cross_entropy

import bnm
from bnm.datasets import PseudoLabelStore, Split
from bnm.torch import PairedLoader, SplitDataset, class_weights


def network(classes: int) -> nn.Module:
    def block(before: int, after: int, stride: int) -> list[nn.Module]:
        return [nn.Conv2d(before, after, 3, stride, 1, bias=False), nn.BatchNorm2d(after), nn.ReLU()]

    layers = [*block(1, 16, 2), *block(16, 32, 1), *block(32, 64, 2), *block(64, 64, 2)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


@torch.no_grad()
def predict(model: nn.Module, rows: SplitDataset) -> torch.Tensor:
    model.eval()
    return torch.cat([model(x).softmax(1) for x, _ in torch.utils.data.DataLoader(rows, 256)])


def accuracy(model: nn.Module, rows: SplitDataset) -> float:
    return float((predict(model, rows).argmax(1).numpy() == rows.labels).mean())


def train(split: Split, epochs: int, seed: int, labels_only: bool = False) -> float:
    """The test accuracy after the last epoch."""
    torch.manual_seed(seed)
    model, store = network(len(split.classes)), PseudoLabelStore(split)
    labeled, unlabeled, val, test = (SplitDataset(split, name, size=28) for name in split.subsets)
    pool = SplitDataset(split, "unlabeled", augment=False, size=28)
    loader = PairedLoader(labeled, unlabeled, batch_size=32, ratio=3, seed=seed)
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, total_steps=epochs * len(loader))
    thresholds, weights = torch.tensor(store.threshold), torch.ones(len(split.classes))
    scores = []
    for epoch in range(epochs):
        model.train()
        for batch in loader:
            if labels_only:
                loss = cross_entropy(model(batch.x), batch.y)
            else:
                logits = model(torch.cat([batch.x, batch.weak, batch.strong]))
                given, weak, strong = logits.split([len(batch.x), len(batch.weak), len(batch.strong)])
                confidence, guess = weak.detach().softmax(1).max(1)
                trust = (confidence >= thresholds[guess]) * weights[guess]
                loss = cross_entropy(given, batch.y) + (trust * cross_entropy(strong, guess, reduction="none")).mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
        scores.append(accuracy(model, val))
        if not labels_only and store.due(epoch, scores):
            store.write(epoch, predict(model, pool))
            thresholds, weights = torch.tensor(store.thresholds()), class_weights(store.read()["class"], store.priors)
            print(
                f"epoch {epoch}: validation {scores[-1]:.3f}, confidence {store.stats().confidence:.3f}",
                *store.warnings(),
            )
    if not labels_only:
        store.plot()
    return accuracy(model, test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--labels-only", action="store_true", help="the same training without the pool")
    parser.add_argument("--out", type=Path, help="keep the split and the store in this new folder")
    args = parser.parse_args()
    if args.data:
        with np.load(args.data) as file:
            pixels, y = file["X"].reshape(-1, 28, 28), file["y"]
    else:
        digits = load_digits()
        pixels, y = digits.images * (255 / 16), digits.target
    with tempfile.TemporaryDirectory() as scratch:
        split = bnm.split(pixels.astype(np.uint8), y, per_class=10, seed=args.seed, out=args.out or scratch)
        print(f"test accuracy {train(split, args.epochs, args.seed, args.labels_only):.4f}")


if __name__ == "__main__":
    main()
