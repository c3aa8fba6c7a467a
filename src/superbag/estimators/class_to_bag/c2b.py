"""C2B: the class-to-bag distance with nothing learned."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from superbag.core.parameters import Rule, one_of
from superbag.core.weights import ClassWeight
from superbag.estimators.class_to_bag.family import VARIANTS, WIDTHS, ClassToBag
from superbag.estimators.class_to_bag.stages import Stage
from superbag.estimators.prototypes import Prototypes


class C2B(ClassToBag):
    """Classify by the summed distance from a class's instances to their neighbours in a bag (Eq. 3).

    Parameters
    ----------
    variant : str, default="calibrated"
        "paper" is Eq. 3, 15 and 16 as printed. "normalised" takes the mean for the sum; "held-out" also
        sets thresholds on held-out bags; "logistic" also decides by a logistic model; and "calibrated"
        also saturates the elementary distances and lets that model curve.
    width : float or list of float
        Where elementary distances saturate, in units of their median. Inner folds choose from a list.
    cv : int, default=5
        The number of inner folds.
    memory_budget : float, default=1.0
        GiB for the table of distances. Past it, every variant but "paper" keeps a sample of the
        instances, and warns.
    random_state : int or None, default=0
    class_weight : "balanced" or dict, optional
        A weight per class. It weighs the loss of the calibrated variant, and shifts the scores of "paper".

    References
    ----------
    Wang, Nie and Huang. Learning Instance Specific Distance for Multi-Instance Classification. AAAI 2011.

    Wang, Huang, Kamangar, Nie and Ding. Maximum Margin Multi-Instance Learning. NIPS 2011.

    Examples
    --------
    >>> bags = [[[0.0], [1.0]], [[5.0]], [[6.0]]]
    >>> C2B(variant="paper").fit(bags, ["low", "high", "high"]).class_distances([[[2.0]]]).round(9).tolist()
    [[25.0, 5.0]]
    """

    _rules: ClassVar[dict[str, Rule]] = {**ClassToBag._rules, "variant": one_of(*VARIANTS)}

    def __init__(
        self,
        variant: str = "calibrated",
        *,
        width: float | Sequence[float] = WIDTHS,
        cv: int = 5,
        memory_budget: float = 1.0,
        random_state: int | None = 0,
        class_weight: ClassWeight = None,
    ) -> None:
        self.variant = variant
        self.width = width
        self.cv = cv
        self.memory_budget = memory_budget
        self.random_state = random_state
        self.class_weight = class_weight

    def _stages(self, prototypes: Prototypes) -> list[Stage]:
        return self._saturation(prototypes)
