"""Whether a published row's figures can hold together, given only what its paper states."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

ROUNDING = 0.0005  # the papers print three decimals
# The ISD paper gives both counts. M3I's row of MIMLSVM on VOC is ISD's, so it has the same labels.
# Neither says how many of Corel5K's labels were kept.
STATED_LABELS = {"voc": 20, "reuters": 7}


class Conflict(NamedTuple):
    """The first of ``metrics`` is ``margin`` below the least that the second allows."""

    metrics: tuple[str, str]
    margin: float
    reason: str


def conflicts(
    figures: Mapping[str, float], n_labels: int, single_share: float | None = None
) -> list[Conflict]:
    """The bounds that one method's figures break. Rounding counts in the paper's favour.

    ``single_share``, the share of the bags that have one label, can tighten the second bound.

    >>> [round(each.margin, 3) for each in conflicts({"coverage": 1.0, "ranking_loss": 0.2}, n_labels=11)]
    [1.0]
    """
    found = []
    if set(pair := ("coverage", "ranking_loss")) <= set(figures):
        coverage, loss = (figures[metric] for metric in pair)
        if coverage + ROUNDING < (n_labels - 1) * (loss - ROUNDING):
            least = (n_labels - 1) * loss
            reason = (
                f"Ranking loss {loss:.3f} on {n_labels} labels needs a coverage of at least {least:.3f}, not "
                f"{coverage:.3f}; the pair allows at most {most_labels(coverage, loss)} labels."
            )
            found.append(Conflict(pair, least - coverage, reason))
    if set(pair := ("average_precision", "one_error")) <= set(figures):
        precision, error = (figures[metric] for metric in pair)
        if precision + ROUNDING < least_precision(error + ROUNDING, n_labels, single_share):
            least = least_precision(error, n_labels, single_share)
            reason = (
                f"One-error {error:.3f} on {n_labels} labels needs an average precision of at least "
                f"{least:.3f}, not {precision:.3f}."
            )
            found.append(Conflict(pair, least - precision, reason))
    return found


def most_labels(coverage: float, ranking_loss: float) -> int:
    """The largest K for which coverage >= (K - 1) x ranking loss can hold."""
    return int((coverage + ROUNDING) / (ranking_loss - ROUNDING)) + 1


def least_precision(one_error: float, n_labels: int, single_share: float | None = None) -> float:
    """The lowest average precision that goes with a one-error.

    A bag whose top label is true does worst if its other true labels come last. Any other has at least 1 / K.

    >>> round(least_precision(0.0, 7), 3)
    0.587
    """
    with_true_top = min(_top_and_last(n_true, n_labels) for n_true in range(1, n_labels))
    least = (1 - one_error) * with_true_top + one_error / n_labels
    return least if single_share is None else max(least, single_share - one_error)


def _top_and_last(n_true: int, n_labels: int) -> float:
    n_false = n_labels - n_true
    return (1 + sum(place / (n_false + place) for place in range(2, n_true + 1))) / n_true
