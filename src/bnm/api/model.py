"""A fitted model: it labels new rows, and is saved as JSON and arrays."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bnm import __version__
from bnm.api.frames import count_rows, split_frame
from bnm.api.prediction import Prediction, predicted
from bnm.api.problem import check_memory, checked_ids
from bnm.api.reuse import Source
from bnm.api.scores import probabilities, read_matrix
from bnm.assess.drift import Reference, drift
from bnm.assess.findings import Finding
from bnm.encode import Encoder, restore_encoder
from bnm.errors import InputError
from bnm.io.labels import classes_from_json, classes_to_json
from bnm.io.models import load_arrays, save_arrays
from bnm.io.records import flatten, rebuild
from bnm.learn.labeller import Labeller
from bnm.progress import Progress, silent


@dataclass(frozen=True, eq=False, repr=False)
class NewPrediction(Prediction):
    drift: Finding | None = None
    """Set if the batch differs from the rows that the model was fitted on."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """It needs none of the original data, and holds only BNM's own arrays."""

    classes: np.ndarray
    encoder: Encoder | None
    labeller: Labeller
    reference: Reference
    reading: dict[str, Any]
    """How the command read the fitted file, so that it reads new ones alike."""
    source: Source | None = None

    def __repr__(self) -> str:
        return f"Model({len(self.classes)} classes, fitted on {len(self.labeller.atlas.Z):,} distinct rows)"

    def encode(self, X: Any) -> Any:
        """New rows as the vectors that `Result.training_set` gives."""
        return self._encoder().encode(split_frame(X, None, self._encoder().features).features).vectors

    def predict(
        self,
        X: Any,
        scores: Any = None,
        *,
        ids: Any = None,
        root: str | Path | None = None,
        progress: Progress = silent,
    ) -> NewPrediction:
        """Label new rows. A model that was fitted with `scores` needs theirs. `root` is where picture paths start."""
        columns = split_frame(X, None, self._encoder().features)
        check_memory(count_rows(columns.features), len(self.classes), 0)
        encoded, proba = self._encoder().encode(columns.features, progress, root=root), None
        n = len(encoded.usable)
        if self.labeller.needs_scores != (scores is not None):
            raise InputError(
                "This model corrects another model's scores. Pass those for the new rows as scores= (--scores FILE)."
                if scores is None
                else (
                    "This model was fitted without scores, so it cannot use any. Leave them out, or run again "
                    "with them."
                )
            )
        if scores is not None:
            proba = probabilities(*read_matrix(scores, n), self.classes)
        opinion, radius, _ = self.labeller.label_new(encoded.vectors, encoded.usable, proba, progress)
        arrays = predicted(opinion, self.labeller.gates.accept(opinion), self.classes)
        moved = drift(self.reference, radius[encoded.usable], opinion[encoded.usable], self.classes.tolist())
        notes = (*encoded.notes, *([str(moved)] if moved else []))
        return NewPrediction(
            **arrays, notes=notes, _ids=checked_ids(columns.ids if ids is None else ids, "ids", n), drift=moved
        )

    def _encoder(self) -> Encoder:
        if self.encoder is None or self.labeller.atlas.space is None:
            raise InputError(
                "This model was fitted on a ready-made graph, which has no place for new rows. "
                "Add them to the graph and run again, or fit on their features without graph=."
            )
        return self.encoder

    def save(self, folder: str | Path) -> None:
        """Write the model into a folder that is new, empty, or holds an earlier one."""
        state, encoder_arrays = self.encoder.state() if self.encoder else (None, {})
        arrays = {f"encoder.{name}": array for name, array in encoder_arrays.items()}
        manifest = {
            "written_by": __version__,
            "classes": classes_to_json(self.classes),
            "reading": self.reading,
            "encoder": state,
            "labeller": flatten(self.labeller, "labeller", arrays),
            "reference": flatten(self.reference, "reference", arrays),
            "source": flatten(self.source, "source", arrays),
        }
        save_arrays(folder, manifest, arrays)


def load(folder: str | Path, cache: bool | str | Path = True, device: str | None = None) -> Model:
    """The model in a run folder, or in a folder that `Model.save` wrote. Loading runs no stored code.

    `cache` and `device` are for its text and picture encoders.
    """
    manifest, arrays = load_arrays(folder)
    own = {name.removeprefix("encoder."): array for name, array in arrays.items() if name.startswith("encoder.")}
    try:
        return Model(
            classes_from_json(manifest["classes"]),
            manifest["encoder"] and restore_encoder(manifest["encoder"], own, cache, device),
            rebuild(Labeller, manifest["labeller"], arrays),
            rebuild(Reference, manifest["reference"], arrays),
            manifest["reading"],
            rebuild(Source, manifest["source"], arrays),
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error!r}). Copy it again, or rerun.") from None
