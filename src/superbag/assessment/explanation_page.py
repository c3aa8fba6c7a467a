"""An explanation as one HTML page that needs no other file."""

from __future__ import annotations

import re
import unicodedata
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from superbag import __version__
from superbag.assessment.drawings import crop_of, drawing
from superbag.assessment.explanation import Explanation, Influence, Reason, Scale, place_text
from superbag.core.bag_data import BagData
from superbag.core.tasks import REGRESSION
from superbag.core.writing import atomic_path
from superbag.experiment.report.document import Figure
from superbag.experiment.report.formats import template
from superbag.features.passages import cut_passages

_MOST_BAGS = 100
_MOLECULE_PIXELS, _NEIGHBOUR_PIXELS = (560, 340), (400, 260)
_LONGEST_LEAD = 200  # characters that are shown before a document's first mark; more are folded away
_PARAGRAPH_BREAK = "\u2029"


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
    folded: tuple[Stretch, ...] = ()
    stretches: tuple[Stretch, ...] = ()
    n_telling: int = 0
    own: tuple[Item, ...] = ()
    training: tuple[Item, ...] = ()
    molecules: tuple[Item, ...] = ()


def write_page(explanation: Explanation, path: Path) -> None:
    data = explanation.data
    cautions = list(explanation.cautions)
    if len(data.bags) > _MOST_BAGS:
        omission = (
            f"The page shows the first {_MOST_BAGS} of {len(data.bags):,} bags. Choose others with --bag."
        )
        warnings.warn(omission, stacklevel=2)
        cautions.append(omission)
    cards = []
    for bag in range(min(len(data.bags), _MOST_BAGS)):
        if not (reasons := list(explanation.reasons(bag))):
            cards.append(Card(str(data.bag_ids[bag]), "no label", []))
        cards += [_card(explanation, reason) for reason in reasons]
    page = template(__package__, "explanation.html").render(
        source=Path(data.source).name,
        cards=cards,
        cautions=cautions,
        score_format=explanation.score_format,
        regresses=explanation.model._task == REGRESSION,
        of_molecules=data.molecules is not None,
        shows_training=explanation.training is not None,
        version=__version__,
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _card(explanation: Explanation, reason: Reason) -> Card:
    data, bag, scale = explanation.data, reason.bag, explanation.scales[reason.k]
    answer, facts = explanation.predictions.iloc[bag], [f"{len(reason.scores):,} instances"]
    if (column := f"probability_{explanation.model._output_names[reason.k]}") in answer:
        of_class = "" if reason.is_predicted else f" of {explanation.model._output_names[reason.k]}"
        facts.insert(0, f"probability{of_class} {answer[column]:.3f}")
    if "novelty_percentile" in answer:
        facts.append(f"novelty percentile {answer['novelty_percentile']:.0f}")
    if not len(reason.telling) and not data.is_measured:
        facts.append(f"no single instance speaks for {explanation.model.class_names_[reason.k]}")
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
    influences = tuple(_training_item(explanation, each) for each in reason.influences)
    card = Card(
        str(data.bag_ids[bag]),
        explanation.heading(reason),
        facts,
        n_telling=len(reason.telling),
        own=own,
        training=influences,
    )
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
        stretches = tuple(_stretches(data.documents[bag], reason, scale))
        first = next((place for place, stretch in enumerate(stretches) if stretch.is_marked), 0)
        first = first if sum(len(stretch.text) for stretch in stretches[:first]) > _LONGEST_LEAD else 0
        return card._replace(folded=stretches[:first], stretches=stretches[first:])
    return card._replace(figure=drawing(data, reason, scale))


def _item(value: float, names: list[str], data: BagData, bag: int, instance: int) -> Item:
    text = "" if data.documents is None else cut_passages(data.documents[bag])[instance].text
    return Item(value, ", ".join(filter(None, names)), crop_of(data, bag, instance), text)


def _training_item(explanation: Explanation, influence: Influence) -> Item:
    assert explanation.training is not None
    data, (value, bag, instance) = explanation.training.data, influence
    place = None if data.coordinates is None else data.coordinates[data.bags.offsets[bag] + instance]
    names = [f"instance {instance + 1} of bag {explanation.training_name(bag)}", place_text(place)]
    return _item(value, names, data, bag, instance)


def _stretches(document: str, reason: Reason, scale: Scale) -> Iterator[Stretch]:
    """Passages overlap, so the text is cut wherever one starts or ends, and takes the higher score."""
    text, passages = _with_line_breaks(document), cut_passages(document)[1:]
    starts = np.array([passage.start for passage in passages])
    stops = starts + [len(passage.text) for passage in passages]
    shares, marked = scale.shares(reason.scores[1:]), reason.telling - 1
    ranks = {starts[passage]: rank for rank, passage in enumerate(marked, 1)}
    for start, stop in pairwise(np.unique([*starts, *stops])):
        covers = (starts <= start) & (stop <= stops)
        part = text[start:stop].replace(_PARAGRAPH_BREAK, "\n\n")
        yield Stretch(part, shares[covers].max(initial=0), covers[marked].any(), ranks.get(start, 0))


def _with_line_breaks(document: str) -> str:
    """The text that passages are cut from, with a break in place of each space that stands for one."""

    def one_character(gap: re.Match[str]) -> str:
        n_breaks = len(f".{gap[0]}.".splitlines()) - 1
        return (" ", "\n", _PARAGRAPH_BREAK)[min(n_breaks, 2)]

    return re.sub(r"\s+", one_character, unicodedata.normalize("NFKC", document).strip())
