"""An explanation as one HTML page that needs no other file."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from superbag import __version__
from superbag.assessment.drawings import Scale, crop_of, drawing
from superbag.assessment.explanation import Explanation, Influence, Reason, place_text
from superbag.assessment.training_files import TrainingFiles
from superbag.core.bag_data import BagData
from superbag.core.tasks import REGRESSION
from superbag.core.writing import atomic_path
from superbag.experiment.report.document import Figure
from superbag.experiment.report.formats import template
from superbag.features.passages import cut_passages

_MOST_BAGS = 100
_MOLECULE_PIXELS, _NEIGHBOUR_PIXELS = (560, 340), (400, 260)
_LOWEST_SHOWN = 0.02  # a quantile: a few very low scores would leave all others one colour


class Item(NamedTuple):
    """An instance in a list: its score or influence, what it is called, and how it looks or reads."""

    value: float
    name: str
    crop: Figure | None = None
    text: str = ""


class Stretch(NamedTuple):
    """A part of a document. ``rank`` is that of the passage that starts here, or 0."""

    text: str
    share: float
    is_marked: bool
    rank: int


class Card(NamedTuple):
    bag_id: str
    heading: str
    facts: list[str]
    figure: Figure | None = None
    stretches: tuple[Stretch, ...] = ()
    own: tuple[Item, ...] = ()
    training: tuple[Item, ...] = ()
    molecules: tuple[Item, ...] = ()


def write_page(explanation: Explanation, path: Path, training_source: Path | None = None) -> None:
    data = explanation.data
    cautions = list(explanation.cautions)
    if len(data.bags) > _MOST_BAGS:
        omission = (
            f"The page shows the first {_MOST_BAGS} of {len(data.bags):,} bags. Choose others with --bag."
        )
        warnings.warn(omission, stacklevel=2)
        cautions.append(omission)
    training = TrainingFiles.of(explanation.model, training_source) if data.molecules is None else None
    scales: dict[int, Scale] = {}
    cards = []
    for bag in range(min(len(data.bags), _MOST_BAGS)):
        if not (reasons := list(explanation.reasons(bag))):
            cards.append(Card(str(data.bag_ids[bag]), "no label", []))
        for reason in reasons:
            if reason.k not in scales:
                scales[reason.k] = _scale(explanation, reason.k)
            cards.append(_card(explanation, reason, scales[reason.k], training))
    page = template(__package__, "explanation.html").render(
        source=Path(data.source).name,
        cards=cards,
        cautions=cautions,
        score_format=explanation.score_format,
        regresses=explanation.model._task == REGRESSION,
        of_molecules=data.molecules is not None,
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _scale(explanation: Explanation, k: int) -> Scale:
    """One for all bags that are explained for a class, so that a bag without evidence shows none."""
    shown = np.flatnonzero(explanation.predicted[:, k] | (k == explanation.asked))
    scores = np.concatenate([explanation.scores[bag][int(explanation.is_text) :, k] for bag in shown])
    return Scale(np.quantile(scores, _LOWEST_SHOWN), scores.max(), explanation.score_name(k))


def _card(explanation: Explanation, reason: Reason, scale: Scale, training: TrainingFiles | None) -> Card:
    data, bag = explanation.data, reason.bag
    answer, facts = explanation.predictions.iloc[bag], [f"{len(reason.scores):,} instances"]
    if (column := f"probability_{explanation.model._output_names[reason.k]}") in answer:
        facts.insert(0, f"probability {answer[column]:.3f}")
    if "novelty_percentile" in answer:
        facts.append(f"novelty percentile {answer['novelty_percentile']:.0f}")
    own = tuple(
        _item(
            reason.scores[instance],
            [
                f"instance {instance + 1}",
                "" if explanation.is_text else explanation.instance_name(bag, instance),
            ],
            data,
            bag,
            instance,
        )
        for instance in reason.best
    )
    influences = tuple(_training_item(explanation, each, training) for each in reason.influences)
    card = Card(str(data.bag_ids[bag]), explanation.heading(reason), facts, own=own, training=influences)
    if data.molecules is not None:
        from superbag.assessment.molecule_views import molecule_drawing

        nearest = tuple(
            Item(found.similarity, name, molecule_drawing(found.smiles, _NEIGHBOUR_PIXELS))
            for found, name in explanation.neighbours(bag)
        )
        return card._replace(
            figure=molecule_drawing(data.molecules[bag], _MOLECULE_PIXELS), molecules=nearest
        )
    if data.documents is not None:
        return card._replace(stretches=tuple(_stretches(data.documents[bag], reason, scale)))
    return card._replace(figure=drawing(data, reason, scale))


def _item(value: float, names: list[str], data: BagData, bag: int, instance: int) -> Item:
    text = "" if data.documents is None else cut_passages(data.documents[bag])[instance].text
    return Item(value, ", ".join(filter(None, names)), crop_of(data, bag, instance), text)


def _training_item(explanation: Explanation, influence: Influence, training: TrainingFiles | None) -> Item:
    model, (value, origin, instance, bag_name) = explanation.model, influence
    names = [f"instance {instance + 1} of bag {bag_name}"]
    if (record := model._record) is not None:
        names = [
            f"{names[0]} ({explanation.training_label(origin)})",
            place_text(record.place_of(origin, instance)),
        ]
    if (
        training is None
        or (bag := training.bag_of.get(origin)) is None
        or instance >= training.data.bags.sizes[bag]
    ):
        return Item(value, ", ".join(filter(None, names)))
    return _item(value, names, training.data, bag, instance)


def _stretches(document: str, reason: Reason, scale: Scale) -> Iterator[Stretch]:
    """Passages overlap, so the text is cut wherever one starts or ends, and takes the higher score."""
    whole, *passages = cut_passages(document)
    starts = np.array([passage.start for passage in passages])
    stops = starts + [len(passage.text) for passage in passages]
    shares, marked = scale.shares(reason.scores[1:]), reason.best - 1
    ranks = {starts[passage]: rank for rank, passage in enumerate(marked, 1)}
    for start, stop in pairwise(np.unique([*starts, *stops])):
        covers = (starts <= start) & (stop <= stops)
        yield Stretch(
            whole.text[start:stop], shares[covers].max(initial=0), covers[marked].any(), ranks.get(start, 0)
        )
