"""The classifier for labels that a few instances of a large bag decide.

``find_models``, ``learners_of`` and ``combined`` do its work, and give ``auto`` its witness models too.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from superbag.core.bags import Array, Bags
from superbag.core.parameters import Rule, one_of
from superbag.core.weights import ClassWeight
from superbag.estimators.calibrated import CalibratedClassifier
from superbag.estimators.kernel.blending import LEAST_WEIGHT
from superbag.estimators.scaling import SCALES
from superbag.estimators.super_bags import SuperBags
from superbag.estimators.witness.instance_model import InstanceModel, spaces_for
from superbag.estimators.witness.search import FEW_ROUNDS, ROUNDS, WitnessSearch
from superbag.solvers.ridge import squared_hinge

QUICK_BAGS, _FEWEST_PER_LABEL = 400, 250
# The size of the sample on which a large set is searched, the inner folds, and the rounds.
_FULL_SEARCH, _QUICK_SEARCH = (2000, 5, ROUNDS), (QUICK_BAGS, 3, FEW_ROUNDS)


class Witness(CalibratedClassifier):
    """Find the few instances that give a bag its label, learn their look, and score a bag by its best.

    A first guess comes from the instances whose nearest bags share a label. Kernel ridge regression then
    tells them from the best instances of the other bags, and both sets are chosen anew, alternately. Choosing
    uses the labels, so all this is done on five inner folds, whose fits are averaged. Their held-out scores
    weigh a linear and a radial model, and calibrate ``predict_proba``. Either of two classes may be the one
    with witnesses.

    Parameters
    ----------
    scale : {"auto", "standard", "minmax", "l2", "none"}, default="auto"
        "auto" takes the square roots of counts. Other features it tries standardised and as they are.
    blocks : sequence of int, optional
        As for :class:`BagScaler`.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It multiplies the odds, and so also moves ``predict_proba``.

    References
    ----------
    Andrews, Tsochantaridis and Hofmann. Support Vector Machines for Multiple-Instance Learning. NIPS 2002.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> bags, y = rng.normal(size=(40, 200, 5)), np.arange(40) % 2
    >>> bags[y == 1, 17] += 4
    >>> model = Witness().fit(bags[:30], y[:30])
    >>> model.score(bags[30:], y[30:]), int(model.instance_scores(bags[-1:])[0].argmax())
    (1.0, 17)
    """

    _rules: ClassVar[dict[str, Rule]] = {"scale": one_of("auto", *SCALES)}

    def __init__(
        self,
        scale: str = "auto",
        *,
        blocks: Sequence[int] | None = None,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.scale = scale
        self.blocks = blocks
        self.random_state = random_state
        self.class_weight = class_weight

    def _fit(self, train: SuperBags, rng: np.random.Generator) -> None:
        learners = learners_of(train, find_models(train, self.scale, self.blocks, rng))
        held_out = [learner.held_out for learner in learners]
        weights, self._intercepts = self._calibrate(train, np.arange(len(train.bags)), held_out)
        # Instance scores need a model, so the best one always stays.
        weights[np.argmin([held_out_loss(train, learner) for learner in learners])] += LEAST_WEIGHT
        self._ensemble = combined(learners, weights)
        self._origins = self._ensemble.origins
        self.best_params_ |= described(learners, weights)

    def _scores(self, bags: Bags) -> Array:
        return self._intercepts + self._ensemble(bags)

    def _influence(self, bags: Bags, k: int) -> Array:
        column, sign = self._column_and_sign(k)
        return sign * self._ensemble.influence(bags, column)


class Term(NamedTuple):
    """A model whose score, times ``weight``, is added to one column of the scores.

    The weight is negative where the witnesses mark the first of two classes.
    """

    model: InstanceModel
    column: int
    weight: float


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A weighted sum of instance models."""

    terms: tuple[Term, ...]
    intercepts: Array

    def scores_and_salience(self, bags: Bags) -> tuple[Array, Array]:
        """The bags' (N, K) scores; and each instance's salience, its highest evidence for any label."""
        scores, salience = np.tile(self.intercepts, (len(bags), 1)), np.full(len(bags.instances), -np.inf)
        for model, column, weight in self.terms:
            evidence = model.evidence(bags.instances)
            scores[:, column] += weight * model.pooled(evidence, bags).mean(axis=1)
            salience = np.maximum(salience, evidence.mean(axis=1))
        return scores, salience

    def __call__(self, bags: Bags) -> Array:
        return self.scores_and_salience(bags)[0]

    @property
    def origins(self) -> Array:
        """(S, 2): where the models' support instances stood in the training bags. Some are repeated."""
        return np.vstack([np.empty((0, 2), int), *(term.model.origins for term in self.terms)])

    def influence(self, bags: Bags, column: int) -> Array:
        """(N, S): each support instance's part in one column of the scores."""
        parts = [
            term.weight * term.model.influence(bags)
            if term.column == column
            else np.zeros((len(bags), len(term.model.origins)))
            for term in self.terms
        ]
        return np.hstack([np.empty((len(bags), 0)), *parts])


class Learner(NamedTuple):
    """One kind of instance model for every label. The arrays come from fits that lacked the bag's group."""

    kind: str
    ensemble: Ensemble
    held_out: Array  # (N, K)
    salience: Array  # (T,)
    choices: list[dict[str, Any]]


class Found(NamedTuple):
    """One label's model, whose fits lacked the bags of ``folds``."""

    term: Term
    folds: list[Array]
    choice: dict[str, Any]


def find_models(
    train: SuperBags,
    scale: str,
    blocks: Sequence[int] | None,
    rng: np.random.Generator,
    *,
    is_quick: bool = False,
) -> dict[str, list[Found]]:
    """For each label a linear model and, unless the features are counts, a radial one.

    A search that ``is_quick`` takes fewer bags, folds and rounds.
    """
    most_bags, n_folds, rounds = _QUICK_SEARCH if is_quick else _FULL_SEARCH
    spaces = spaces_for(train.bags, scale, blocks)
    folds, searched = train.held_out(n_folds, rng), _searched_bags(train, most_bags, rng)
    search = WitnessSearch(train if searched.all() else train.subset(searched), spaces, rng, rounds)
    kinds = sorted({space.kind for space in spaces})
    return {kind: list(_search_labels(train, search, kind, folds, searched)) for kind in kinds}


def learners_of(
    train: SuperBags, found: Mapping[str, Sequence[Found]], of_whole_bags: Mapping[InstanceModel, Array] = {}
) -> list[Learner]:
    """A learner of each kind. Where ``train`` holds a sample, ``of_whole_bags`` are the models' scores."""
    return [_learner(train, kind, models, of_whole_bags) for kind, models in found.items()]


def held_out_loss(train: SuperBags, learner: Learner) -> float:
    return squared_hinge(learner.held_out, 2.0 * train.targets - 1, train.weights)


def _search_labels(
    train: SuperBags, search: WitnessSearch, kind: str, folds: Sequence[Array], searched: Array
) -> Iterator[Found]:
    is_two_classes = train.targets.shape[1] < train.Y.shape[1]
    for column, has_label in enumerate(train.targets.T):
        usable = [held for held in folds if len(np.unique(has_label[searched & ~held])) == 2]
        if not usable:
            continue
        # Of two classes, either may be the one that has witnesses.
        plan = search.plan(kind, (1, 0) if is_two_classes else (column,))
        model = search.fit(plan, [held[searched] for held in usable])
        sign = -1.0 if is_two_classes and plan.side == 0 else 1.0
        label = train.classes[train.seen].tolist()[plan.side]
        choice = {"label": label, "scale": plan.space.scaling.name, "start": plan.start}
        yield Found(Term(model, column, sign), usable, choice)


def _learner(
    train: SuperBags, kind: str, found: Sequence[Found], of_whole_bags: Mapping[InstanceModel, Array]
) -> Learner:
    bags, targets = train.bags, 2.0 * train.targets - 1
    held_out, salience = np.zeros(targets.shape), np.full(len(bags.instances), -np.inf, np.float32)
    for (model, column, sign), folds, _ in found:
        evidence = model.evidence(bags.instances)
        pooled = of_whole_bags[model] if of_whole_bags else model.pooled(evidence, bags)
        held_out[:, column] = np.average(targets[:, column], weights=train.weights)
        for held, scores, values in zip(folds, pooled.T, evidence.T, strict=True):
            held_out[held, column] = sign * scores[held]
            np.maximum(salience, values, out=salience, where=held[bags.owners])
    # A search flatters its own bags, so new ones score lower than its line expects.
    intercepts = np.average(targets - held_out, axis=0, weights=train.weights)
    ensemble = Ensemble(tuple(each.term for each in found), intercepts)
    return Learner(kind, ensemble, held_out + intercepts, salience, [each.choice for each in found])


def _searched_bags(train: SuperBags, most_bags: int, rng: np.random.Generator) -> Array:
    """A mask: all bags, or of very many a sample in which no label is rare."""
    priority = rng.permutation(len(train.bags))
    searched = priority < most_bags
    for has_label in train.Y.T:
        having = np.flatnonzero(has_label)
        searched[having[np.argsort(priority[having])[:_FEWEST_PER_LABEL]]] = True
    return searched


def combined(learners: Sequence[Learner], weights: Array, *, keeps_unweighted: bool = False) -> Ensemble:
    """The learners' weighted sum. Those of weight 0 stay only if ``keeps_unweighted``, for their salience."""
    weighted = [(learner.ensemble, float(weight)) for learner, weight in zip(learners, weights, strict=True)]
    terms = [
        term._replace(weight=weight * term.weight)
        for ensemble, weight in weighted
        for term in ensemble.terms
        if weight > 0 or keeps_unweighted
    ]
    intercepts = np.sum([weight * ensemble.intercepts for ensemble, weight in weighted], axis=0)
    return Ensemble(tuple(terms), intercepts)


def described(learners: Sequence[Learner], weights: Array) -> dict[str, Any]:
    """The entries of ``best_params_`` for the learners that earned a weight."""
    return {
        f"witness/{learner.kind}": {"weight": round(float(weight), 3), "searches": learner.choices}
        for learner, weight in zip(learners, weights, strict=True)
        if weight > 0
    }
