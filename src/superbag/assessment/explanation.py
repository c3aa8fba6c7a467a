"""Why each bag got its labels: its own instances that score highest, and the training ones that counted."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array, Bags
from superbag.core.errors import InputError
from superbag.core.files import blaming, listed
from superbag.core.lazy_bags import LazyBags
from superbag.core.targets import is_control
from superbag.estimators.model import BagModel, novelty_cautions
from superbag.metrics.base import Predictions
from superbag.readers.id_matching import Matcher
from superbag.readers.reading import read_bags
from superbag.tasks import CLASSIFICATION, ORDINAL, SURVIVAL
from superbag.tasks.classification import Multiclass
from superbag.tasks.regression import COVERAGE

if TYPE_CHECKING:  # it needs RDKit
    from superbag.assessment.molecule_views import Neighbour, TrainingMolecules

_WHOLE_DOCUMENT = 0  # the first instance of a document's bag
_SHORT_DOCUMENT = 2  # instances: the whole, and one passage that is the same
_SPARE_INFLUENCES = 20  # times as many as are shown: whole documents and other classes give way
_LONGEST_NAME = 70
_ROWS_PER_TABLE = 2**16


class TrainingFiles(NamedTuple):
    """``bag_of`` leads from a training bag's position in the model to its position in ``data``."""

    data: BagData
    bag_of: dict[int, int]

    @classmethod
    def of(cls, model: BagModel, source: Path, embedding: str | None = None) -> TrainingFiles:
        """Only a bag that is still what the model learned from is shown, whatever its name is now."""
        read = partial(
            read_bags, source, recipe=model.recipe_, embedding=embedding, task=model.task_name, skip_bad=True
        )
        with warnings.catch_warnings(action="ignore"):  # training has given them
            try:
                data = read()
            except InputError:  # its labels were in a file of their own
                data = read(labelled=False)
        if model.training_record_ is None:  # an older model knows its bags by their ids alone
            position = {bag_id: bag for bag, bag_id in enumerate(data.bag_ids)}
            known = enumerate([] if model.training_bag_ids_ is None else model.training_bag_ids_)
            bag_of = {origin: position[bag_id] for origin, bag_id in known if bag_id in position}
        else:
            with blaming(source):
                bag_of = model.training_record_.found_among(model.batches(data.bags))
        if not bag_of:
            finding = f"{source} holds none of the bags that the model was trained on."
            if "merged" in (model.recipe_ or {}) and data.groups is None:
                finding += " Those were merged groups: put their label file in that folder, as labels.csv."
            raise InputError(finding)
        return cls(data, bag_of)

    def classes_of(self, bag: int) -> list[str] | None:
        """None if the files give no labels."""
        if self.data.y is None:
            return None
        if self.data.y.ndim == 1:
            return [str(self.data.y[bag])]
        names = self.data.label_names or range(self.data.y.shape[1])
        return [str(name) for name, has in zip(names, self.data.y[bag], strict=True) if has == 1]


def only(bag_ids: Sequence[str], data: BagData) -> BagData:
    """These bags, or all if none is named."""
    matcher = Matcher(data.bag_ids.tolist())
    positions = {bag_id: matcher.find(bag_id) for bag_id in bag_ids}
    if absent := [bag_id for bag_id, position in positions.items() if position < 0]:
        raise InputError(f"There is no bag {listed(absent)}. The bags are {listed(data.bag_ids)}.")
    return data.subset(np.array(list(dict.fromkeys(positions.values())))) if bag_ids else data


class Influence(NamedTuple):
    """A training instance, by its bag's position in the training files and its own in that bag."""

    value: float
    bag: int
    instance: int


class Scale(NamedTuple):
    """The scores at the two ends of the colours, and midway the least that speaks for the class."""

    low: float
    least: float
    high: float
    label: str

    @classmethod
    def of(cls, low: float, least: float, high: float, label: str) -> Scale:
        """With room on both sides, even for a model that has learned nothing."""
        room = max(least - low, high - least, 0) or abs(least) or 1.0
        return cls(low if low < least else least - room, least, high if high > least else least + room, label)

    def shares(self, scores: Array) -> Array:
        return np.interp(scores, self[:3], (0, 0.5, 1))


class Reason(NamedTuple):
    """One bag and one class. ``scores`` are its instances', and ``best`` the positions of the highest.

    ``telling`` are those of the best that speak for the class.
    """

    bag: int
    k: int
    is_predicted: bool
    scores: Array
    best: Array
    telling: Array
    influences: list[Influence]


class _SpilledArrays:
    """A list of arrays in a temporary file, for the scores of more instances than memory should hold."""

    def __init__(self) -> None:
        self._file, self._starts = TemporaryFile(), list[int]()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def append(self, array: Array) -> None:
        self._starts.append(self._file.seek(0, os.SEEK_END))
        np.save(self._file, array)

    def __getitem__(self, position: int) -> Array:
        self._file.seek(self._starts[position])
        return np.load(self._file)

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self._starts)))


class Explanation:
    """``label`` is a class to explain in every bag. Training data is shown only from ``training``."""

    is_of_classes, score_format = True, "+.3g"
    score_meaning = "how much it speaks for the class shown"

    def __init__(
        self,
        model: BagModel,
        data: BagData,
        top: int,
        label: Any = None,
        training: TrainingFiles | None = None,
    ) -> None:
        self.model, self.data, self.top, self.training = model, data, top, training
        self.task = model.task_
        self.asked = None if label is None else self.task.position_of(label)
        self.is_text = (model.recipe_ or {}).get("kind") == "documents"
        self.scores = _SpilledArrays() if isinstance(data.bags, LazyBags) else list[Array]()
        with warnings.catch_warnings(record=True, action="always") as caught:
            predictions = model.predict_batches(
                self._scoring_instances(model.batches(data.bags)), data.covariates
            )
        self.predictions = model.table(predictions)
        self.cautions = [
            *dict.fromkeys(str(warning.message) for warning in caught or []),
            *novelty_cautions(predictions, data.bag_ids),
        ]
        for caution in self.cautions:
            warnings.warn(caution, stacklevel=2)
        self.predicted = self._predicted(predictions)
        self.shown = self._shown(predictions)
        self.scales = {k: self._scale(k) for k in np.flatnonzero(self.shown.any(axis=0)).tolist()}
        self.molecules = _training_molecules(training)
        self._influences: dict[Any, pd.DataFrame] = {}
        if training is not None and hasattr(model, "influential_instances") and self.molecules is None:
            table = model.influences_on(data.bags, self.shown, top * _SPARE_INFLUENCES)
            self._influences = dict(list(table.groupby("bag")))

    def _scoring_instances(self, batches: Iterator[Bags]) -> Iterator[Bags]:
        """The batches, whose instances are scored on their way, so that the bags are read once."""
        for batch in batches:
            for scores in self.model.instance_scores(batch):
                self.scores.append(self.task.per_column(scores))
            yield batch

    def _predicted(self, predictions: Predictions) -> Array:
        return predictions.values

    def _shown(self, predictions: Predictions) -> Array:
        """(N, K) flags of the classes that each bag gets a reason for.

        Evidence for being normal is mostly the lack of other evidence: drawn, it would make a lesion a hole.
        """
        task, scores, columns = self.task, predictions.scores, np.arange(len(self.task.names))
        if self.asked is not None:
            return np.tile(columns == self.asked, (len(self.predicted), 1))
        if scores is None or not isinstance(task, Multiclass):
            return self.predicted
        if task.positive is not None:
            return np.tile(columns == task.positive, (len(scores), 1))
        are_controls = np.array([not name.isdecimal() and is_control(name) for name in task.names])
        if are_controls.sum() != 1:
            return self.predicted
        return np.where(are_controls, -np.inf, scores).argmax(axis=1)[:, None] == columns

    def _scale(self, k: int) -> Scale:
        """The model's own, so that a bag looks the same alone as among others."""
        levels = self.model.training_record_ and self.model.training_record_.score_levels
        if levels is not None and np.isfinite(levels[k]).all():
            low, least, high = levels[k].tolist()
            return Scale.of(low, least, high, self.score_name(k))
        # An older model has none. Its own verdict then says which bags hold nothing that tells.
        by_bag = [scores[int(self.is_text) :, k] for scores in self.scores]
        ordinary = float(np.median(np.concatenate(by_bag)))
        by_chance = [
            scores.max() for scores, has in zip(by_bag, self.predicted[:, k], strict=True) if not has
        ]
        least = max([0, *by_chance]) if self.is_of_classes else ordinary
        low = min(map(np.min, by_bag)) if ordinary >= least else ordinary
        return Scale.of(low, least, max(map(np.max, by_bag)), self.score_name(k))

    def score_name(self, k: int) -> str:
        return self.task.columns("score")[k]

    def training_label(self, bag: int) -> str:
        assert self.training is not None
        classes = self.training.classes_of(bag)
        return "" if classes is None else ", ".join(classes) or "no label"

    def training_name(self, bag: int) -> str:
        """Of a bag in the training files: its id, with its label if they give it."""
        assert self.training is not None
        label, bag_id = self.training_label(bag), self.training.data.bag_ids[bag]
        return f"{bag_id} ({label})" if label else str(bag_id)

    def neighbours(self, bag: int) -> list[tuple[Neighbour, str]]:
        """The nearest training molecules, each with its name and label."""
        if self.molecules is None or self.data.molecules is None:
            return []
        nearest = self.molecules.nearest(self.data.molecules[bag], self.top)
        return [(found, self.training_name(found.bag)) for found in nearest]

    def deciding_conformers(self) -> Iterator[tuple[str, str, dict[str, object]]]:
        """For ``sdf_text``: each molecule's highest-scoring conformers, best first."""
        data = self.data
        assert data.conformers is not None
        rows = self.predictions.to_dict("records")
        for reason in (reason for bag in range(len(data.bags)) for reason in self.reasons(bag)):
            for rank, instance in enumerate(reason.best, 1):
                fields = {
                    "rank": rank,
                    "instance": instance + 1,
                    f"instance_{self.score_name(reason.k)}": reason.scores[instance],
                }
                conformer = data.conformers[data.bags.offsets[reason.bag] + instance]
                yield str(data.bag_ids[reason.bag]), conformer, rows[reason.bag] | fields

    def reasons(self, bag: int) -> Iterator[Reason]:
        for k in np.flatnonzero(self.shown[bag]).tolist():
            scores = self.scores[bag][:, k]
            order = np.argsort(-scores, kind="stable")
            best = (order[order != _WHOLE_DOCUMENT] if self.is_text else order)[: self.top]
            telling = best[scores[best] > self.scales[k].least]
            yield Reason(bag, k, bool(self.predicted[bag, k]), scores, best, telling, self._training(bag, k))

    def _training(self, bag: int, k: int) -> list[Influence]:
        """A bag of another class counts too, by being far away. It is no example, and so comes last."""
        if self.training is None or bag not in self._influences:
            return []
        found: dict[tuple[int, int], Influence] = {}
        of_other_classes: set[int] = set()
        for row in self._influences[bag].to_dict("records"):
            origin, instance = self.training.bag_of.get(row["training_bag"]), row["training_instance"]
            if origin is None or row["label"] != self.model.classes_[k]:
                continue
            size, classes = self.training.data.bags.sizes[origin], self.training.classes_of(origin)
            if self.is_text and instance == _WHOLE_DOCUMENT:
                if size > _SHORT_DOCUMENT:
                    continue
                instance += 1
            if classes is not None and self.model.class_names_[k] not in classes:
                of_other_classes.add(origin)
            if instance < size:
                found.setdefault((origin, instance), Influence(row["influence"], origin, instance))
        return sorted(found.values(), key=lambda each: each.bag in of_other_classes)[: self.top]

    def instance_name(self, bag: int, instance: int) -> str:
        row = self.data.bags.offsets[bag] + instance
        if self.data.instance_names is not None:
            return str(self.data.instance_names[row])
        return "" if self.data.coordinates is None else place_text(self.data.coordinates[row])

    def score_columns(self, scores: Array) -> dict[str, Array]:
        """Some instances' scores, by the names that the files give them."""
        shown = self.task.column_order if self.asked is None else [self.asked]
        return {self.score_name(k): scores[:, k] for k in shown}

    def instance_tables(self) -> Iterator[pd.DataFrame]:
        """A row for each instance, a few bags at a time."""
        data = self.data
        for span in data.bags.spans(_ROWS_PER_TABLE):
            bags, rows = range(span.start, span.stop), slice(*data.bags.offsets[[span.start, span.stop]])
            sizes = data.bags.sizes[span]
            table = {
                "bag_id": np.repeat(data.bag_ids[span], sizes),
                "instance": np.concatenate([np.arange(1, size + 1) for size in sizes]),
            }
            if data.instance_names is not None:
                table["instance_name"] = data.instance_names[rows]
            if data.coordinates is not None:
                if "merged" in data.recipe:  # x and y mean nothing without their slide
                    slides = [slide for bag in bags for slide, _ in data.slides_of(bag)]
                    table["slide"] = np.repeat(
                        [each.name for each in slides], [each.n_instances for each in slides]
                    )
                table["x"], table["y"] = data.coordinates[rows].T
            yield pd.DataFrame(table | self.score_columns(np.concatenate([self.scores[bag] for bag in bags])))

    def heading(self, reason: Reason) -> str:
        names = np.array(self.model.class_names_)
        predicted = ", ".join(names[self.predicted[reason.bag]]) or "no label"
        if reason.is_predicted:
            return str(names[reason.k])
        if self.asked is not None:
            return f"{names[reason.k]} (asked for; predicted: {predicted})"
        return f"{predicted} (shown: the evidence for {names[reason.k]})"

    def lines(self) -> Iterator[str]:
        for bag, bag_id in enumerate(self.data.bag_ids):
            if not (reasons := list(self.reasons(bag))):
                yield f"Bag {bag_id}: no label"
            for reason in reasons:
                yield f"Bag {bag_id}: {self.heading(reason)}"
                yield "  Its instances, by score"
                for instance in reason.best:
                    name = self.instance_name(bag, instance)
                    name = name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - len("...")] + "..."
                    score = format(reason.scores[instance], self.score_format)
                    line = f"  {score:>10}  instance {instance + 1}"
                    yield f"{line} ({name})" if name else line
                if reason.influences:
                    yield "  Training instances, by influence"
                for each in reason.influences:
                    name = self.training_name(each.bag)
                    yield f"  {each.value:+10.3g}  instance {each.instance + 1} of bag {name}"
            if neighbours := self.neighbours(bag):
                yield "  Nearest training molecules, by Tanimoto similarity"
                yield from (
                    f"  {found.similarity:10.2f}  {name}  {found.smiles}" for found, name in neighbours
                )


def _training_molecules(training: TrainingFiles | None) -> TrainingMolecules | None:
    if training is None or training.data.molecules is None:
        return None
    from superbag.assessment.molecule_views import TrainingMolecules

    return TrainingMolecules({bag: training.data.molecules[bag] for bag in sorted(training.bag_of.values())})


def place_text(place: Array | None) -> str:
    return (
        ""
        if place is None or not np.isfinite(place).all()
        else f"x={round(float(place[0]), 2):.10g} y={round(float(place[1]), 2):.10g}"
    )


class RegressionExplanation(Explanation):
    """Every target is explained, or the one that ``label`` names."""

    is_of_classes, score_format = False, ".5g"
    score_meaning = "the value that it would get as a bag of its own"

    def _predicted(self, predictions: Predictions) -> Array:
        return np.ones(predictions.values.shape, bool)

    def _target(self, k: int) -> str:
        return f"{self.task.names[k]} " if self.predicted.shape[1] > 1 else ""

    def training_label(self, bag: int) -> str:
        assert self.training is not None
        if self.training.data.y is None:
            return ""
        values = enumerate(np.atleast_1d(self.training.data.y[bag]))
        return "measured " + ", ".join(
            f"{self._target(k)}{value:.4g}" for k, value in values if not np.isnan(value)
        )

    def heading(self, reason: Reason) -> str:
        columns = [self.task.columns(word)[reason.k] for word in ("prediction", "low", "high")]
        value, low, high = self.predictions[columns].iloc[reason.bag]
        return f"{self._target(reason.k)}{value:.4g} ({COVERAGE:.0%} interval {low:.4g} to {high:.4g})"


class GradeExplanation(RegressionExplanation):
    score_format, score_meaning = ".3g", "how far up the grades it points, where the lowest is 0"

    def training_label(self, bag: int) -> str:
        assert self.training is not None
        return "" if self.training.data.y is None else str(self.training.data.y[bag])

    def heading(self, reason: Reason) -> str:
        grade = self.predictions["label"].iloc[reason.bag]
        return f"{grade} (probability {self.predictions[f'probability_{grade}'].iloc[reason.bag]:.2f})"


class RiskExplanation(RegressionExplanation):
    score_format, score_meaning = "+.3g", "how much instances like it raise the risk"

    def training_label(self, bag: int) -> str:
        assert self.training is not None
        if (y := self.training.data.y) is None:
            return ""
        return f"{'event' if y[bag, 1] else 'censored'} at {y[bag, 0]:.4g}"

    def heading(self, reason: Reason) -> str:
        risk, group = self.predictions[["risk", "risk_group"]].iloc[reason.bag]
        return f"risk {risk:+.3g} ({group})"


def explanation_class(model: BagModel) -> type[Explanation]:
    by_task = {CLASSIFICATION: Explanation, ORDINAL: GradeExplanation, SURVIVAL: RiskExplanation}
    return by_task.get(model.task_name, RegressionExplanation)
