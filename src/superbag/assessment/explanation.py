"""Why each bag got its labels: its own instances that score highest, and the training ones that counted."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from superbag.core.bag_data import BagData
from superbag.core.bags import Array
from superbag.core.errors import InputError
from superbag.core.files import listed
from superbag.estimators.model import BagModel
from superbag.experiment.scoring import per_class
from superbag.readers.id_matching import Matcher

if TYPE_CHECKING:  # it needs RDKit
    from superbag.assessment.molecule_views import Neighbour, TrainingMolecules

_WHOLE_DOCUMENT = 0  # the first instance of a document's bag
_SHORT_DOCUMENT = 2  # instances: the whole, and one passage that is the same
_SPARE_INFLUENCES = 20  # times as many as are shown, since whole documents among them are dropped
_LONGEST_NAME = 70


def only(bag_ids: Sequence[str], data: BagData) -> BagData:
    """These bags, or all if none is named."""
    matcher = Matcher(data.bag_ids.tolist())
    positions = {bag_id: matcher.find(bag_id) for bag_id in bag_ids}
    if absent := [bag_id for bag_id, position in positions.items() if position < 0]:
        raise InputError(f"There is no bag {listed(absent)}. The bags are {listed(data.bag_ids)}.")
    return data.subset(np.array(list(dict.fromkeys(positions.values())))) if bag_ids else data


class Influence(NamedTuple):
    """A training instance, by its bag's position and its own in that bag."""

    value: float
    bag: int
    instance: int
    bag_name: str


class Reason(NamedTuple):
    """One bag and one class. ``scores`` are its instances', and ``best`` the positions of the highest."""

    bag: int
    k: int
    is_predicted: bool
    scores: Array
    best: Array
    influences: list[Influence]


class Explanation:
    """``label`` is a class to explain in every bag, in place of the predicted ones."""

    score_format = "+.3g"

    def __init__(self, model: BagModel, data: BagData, top: int, label: Any = None) -> None:
        self.model, self.data, self.top = model, data, top
        self.asked = None if label is None else model._position_of(label)
        self.is_text = (model.recipe_ or {}).get("kind") == "documents"
        self.scores = [self._per_output(scores) for scores in model.instance_scores(data.bags)]
        with warnings.catch_warnings(record=True, action="always") as caught:
            self.predictions, decision = model._answers(model._batches(data.bags))
        self.cautions = [str(warning.message) for warning in caught or []]
        for caution in self.cautions:
            warnings.warn(caution, stacklevel=2)
        self.predicted = self._explained(decision)
        self.molecules = _training_molecules(model, data)
        self.names_training_instances = hasattr(model, "influential_instances") and self.molecules is None
        self._influences: dict[Any, pd.DataFrame] = {}
        if self.names_training_instances:
            table = model.influential_instances(
                data.bags, top * (_SPARE_INFLUENCES if self.is_text else 1), label=label
            )
            self._influences = dict(list(table.groupby("bag")))

    def _per_output(self, scores: Array) -> Array:
        return per_class(scores)

    def _explained(self, decision: Array) -> Array:
        """(N, K) flags of the classes that each bag gets a reason for."""
        return self.model[-1]._indicator(self.model._labels(decision))

    def score_name(self, k: int) -> str:
        return f"score_{self.model.class_names_[k]}"

    def _shown_columns(self) -> list[int]:
        """Of two classes both have a column, so that a score has the sign that the screen shows."""
        shown, cut = list(range(self.predicted.shape[1])), self.model.cut_
        if not self.model._is_multilabel and len(shown) == 2 and (cut is None or cut.positive == 1):
            shown.reverse()  # the positive class first
        return shown

    def training_label(self, origin: int) -> str:
        assert self.model._record is not None
        label = self.model._record.labels[origin]
        classes = np.array(self.model.class_names_)[label] if np.ndim(label) else [str(label)]
        return ", ".join(classes) or "no label"

    def neighbours(self, bag: int) -> list[tuple[Neighbour, str]]:
        """The nearest training molecules, each with its name and label."""
        if self.molecules is None or self.data.molecules is None or self.model.training_bag_ids_ is None:
            return []
        return [
            (found, f"{self.model.training_bag_ids_[found.bag]} ({self.training_label(found.bag)})")
            for found in self.molecules.nearest(self.data.molecules[bag], self.top)
        ]

    def deciding_conformers(self) -> Iterator[tuple[str, str, dict[str, object]]]:
        """For ``sdf_text``: each molecule's highest-scoring conformers, best first."""
        data = self.data
        assert data.conformers is not None
        answers = self.predictions.to_dict("records")
        for reason in (reason for bag in range(len(data.bags)) for reason in self.reasons(bag)):
            for rank, instance in enumerate(reason.best, 1):
                fields = {
                    "rank": rank,
                    "instance": instance + 1,
                    f"instance_{self.score_name(reason.k)}": reason.scores[instance],
                }
                conformer = data.conformers[data.bags.offsets[reason.bag] + instance]
                yield str(data.bag_ids[reason.bag]), conformer, answers[reason.bag] | fields

    def reasons(self, bag: int) -> Iterator[Reason]:
        for k in np.flatnonzero(self.predicted[bag]).tolist() if self.asked is None else [self.asked]:
            scores = self.scores[bag][:, k]
            order = np.argsort(-scores, kind="stable")
            order = order[order != _WHOLE_DOCUMENT] if self.is_text else order
            yield Reason(
                bag, k, bool(self.predicted[bag, k]), scores, order[: self.top], self._training(bag, k)
            )

    def _training(self, bag: int, k: int) -> list[Influence]:
        found: dict[tuple[int, int], Influence] = {}
        record = self.model._record
        for row in self._influences[bag].to_dict("records") if bag in self._influences else []:
            origin, instance = row["training_bag"], row["training_instance"]
            if self.is_text and instance == _WHOLE_DOCUMENT:
                if record is None or record.signatures[origin, 0] > _SHORT_DOCUMENT:
                    continue
                instance += 1
            if row["label"] == self.model.classes_[k]:
                name = row.get("training_bag_id", f"number {origin + 1}")
                found.setdefault((origin, instance), Influence(row["influence"], origin, instance, name))
        return list(found.values())[: self.top]

    def instance_name(self, bag: int, instance: int) -> str:
        row = self.data.bags.offsets[bag] + instance
        if self.data.instance_names is not None:
            return str(self.data.instance_names[row])
        return "" if self.data.coordinates is None else place_text(self.data.coordinates[row])

    def instance_table(self) -> pd.DataFrame:
        data, bags, scores = self.data, self.data.bags, np.concatenate(self.scores)
        table = {
            "bag_id": data.bag_ids[bags.owners],
            "instance": np.arange(len(scores)) - bags.offsets[bags.owners] + 1,
        }
        if data.instance_names is not None:
            table["instance_name"] = data.instance_names
        if data.coordinates is not None:
            table["x"], table["y"] = data.coordinates.T
        shown = self._shown_columns() if self.asked is None else [self.asked]
        return pd.DataFrame(table | {self.score_name(k): scores[:, k] for k in shown})

    def heading(self, reason: Reason) -> str:
        names = np.array(self.model.class_names_)
        predicted = ", ".join(names[self.predicted[reason.bag]]) or "no label"
        return (
            str(names[reason.k])
            if reason.is_predicted
            else f"{names[reason.k]} (asked for; predicted: {predicted})"
        )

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
                    yield (
                        f"  {format(reason.scores[instance], self.score_format):>10}  instance {instance + 1}"
                        + f" ({name})" * bool(name)
                    )
                if reason.influences:
                    yield "  Training instances, by influence"
                for each in reason.influences:
                    yield f"  {each.value:+10.3g}  instance {each.instance + 1} of bag {each.bag_name}"
            if neighbours := self.neighbours(bag):
                yield "  Nearest training molecules, by Tanimoto similarity"
                yield from (
                    f"  {found.similarity:10.2f}  {name}  {found.smiles}" for found, name in neighbours
                )


def _training_molecules(model: BagModel, data: BagData) -> TrainingMolecules | None:
    if data.molecules is None or model._record is None or model._record.molecules is None:
        return None
    from superbag.assessment.molecule_views import TrainingMolecules

    return TrainingMolecules(model._record.molecules)


def place_text(place: Array | None) -> str:
    return (
        ""
        if place is None or not np.isfinite(place).all()
        else f"x={round(float(place[0]), 2):.10g} y={round(float(place[1]), 2):.10g}"
    )
