"""What a search finds, and the models that a weighted choice of those becomes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from superbag.core.bags import Bags
from superbag.estimators.kernel.similarities import Head, SimilarityModel
from superbag.estimators.kernel.views import View
from superbag.solvers.ridge import Ridge


class Candidate(NamedTuple):
    view: View
    anchors: Bags
    form: str
    width: float  # in units of the median distance
    unit: float
    ridge: Ridge


def similarity_models(kept: Sequence[tuple[float, Candidate]]) -> list[SimilarityModel]:
    """The weighted sum of candidates, without their intercepts: a model for each scaling."""
    models = []
    for view, anchors in {c.view: c.anchors for _, c in kept}.items():
        heads = [
            Head(c.form, c.width * c.unit, weight * c.ridge.coefficients)
            for weight, c in kept
            if c.view is view
        ]
        models.append(SimilarityModel(view, anchors, tuple(heads)))
    return models


def described(kept: Sequence[tuple[float, Candidate]]) -> dict[str, dict[str, float]]:
    """For ``best_params_``."""
    return {
        f"{c.form}/{c.view.name}": {
            "width": c.width,
            "alpha": c.ridge.strength,
            "weight": round(float(weight), 3),
        }
        for weight, c in kept
    }
