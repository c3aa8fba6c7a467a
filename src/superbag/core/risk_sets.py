"""Cox's partial likelihood and the baseline hazard, with Breslow's (1974) rule for tied times."""

from __future__ import annotations

import numpy as np

from superbag.core.bags import Array

_WIDEST_GAP = 300.0  # between two log hazards; exp of its negative is still a normal float


class RiskSets:
    """Who is still followed at each distinct time. ``weights`` are per bag, and may be 0."""

    def __init__(self, times: Array, events: Array, weights: Array) -> None:
        self.times, self._place = np.unique(times, return_inverse=True)
        self._events, self._weights = events, weights
        self._n_events = np.bincount(self._place, weights * events)

    def _hazards(self, risks: Array) -> tuple[Array, Array, Array]:
        """The log hazards below the highest, each time's sum of their exp, and its baseline hazard."""
        lowered = np.maximum(risks - risks.max(), -_WIDEST_GAP)
        at_risk = np.cumsum(np.bincount(self._place, self._weights * np.exp(lowered))[::-1])[::-1]
        at_risk = np.where(at_risk > 0, at_risk, 1)  # nobody is left, so there is no event either
        return lowered, at_risk, self._n_events / at_risk

    def loss(self, risks: Array) -> tuple[float, Array]:
        """-sum_i w_i d_i (r_i - log sum_{t_j >= t_i} w_j exp r_j), and its gradient."""
        lowered, at_risk, hazards = self._hazards(risks)
        value = self._n_events @ np.log(at_risk) - (self._weights * self._events) @ lowered
        return float(value), self._weights * (self._expected(lowered, hazards) - self._events)

    def expected_events(self, risks: Array) -> Array:
        """Each bag's cumulative hazard at its own time."""
        lowered, _, hazards = self._hazards(risks)
        return self._expected(lowered, hazards)

    def _expected(self, lowered: Array, hazards: Array) -> Array:
        return np.cumsum(hazards)[self._place] * np.exp(lowered)

    def martingale_residuals(self, risks: Array) -> Array:
        """Each bag's event, less its expected events."""
        return self._events - self.expected_events(risks)

    def cumulative_hazard(self, risks: Array) -> tuple[Array, Array]:
        """The times of the events, and up to each the hazard of a bag whose risk is 0."""
        has_event = self._n_events > 0
        return self.times[has_event], np.cumsum(self._hazards(risks)[2])[has_event] * np.exp(-risks.max())
