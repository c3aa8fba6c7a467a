"""L-BFGS over many independent problems at once, in the type of the starting point.

SciPy's works on one problem in float64, and at a million variables spends longer on its own
bookkeeping than on our objectives.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable

import numpy as np

from superbag.core.bags import Array

# Costly gradients may come as a function: a rejected step and the last step need none.
Gradients = Array | Callable[[], Array]
# (points, their problem numbers) -> (values, gradients), a row each
Objective = Callable[[Array, Array], tuple[Array, Gradients]]

_MAX_BACKTRACKS = 25


def minimise(
    objective: Objective,
    start: Array,
    *,
    max_iter: int,
    tol: float,
    history: int = 5,
    first_step: float = 1.0,
) -> tuple[Array, Array, bool]:
    """Minimise from each row of ``start``; return the points, their values, and whether all converged.

    A problem has converged when two steps in a row lower its value by less than the share ``tol``.
    ``first_step`` is the length of the first trial step.
    """
    points = start.copy()
    active = np.arange(len(points))
    values, first_gradient = objective(points, active)
    gradient = _computed(first_gradient)
    scale = first_step / np.maximum(np.sqrt(np.vecdot(gradient, gradient)), 1e-30)
    stalls = np.zeros(len(points), dtype=int)
    pairs: deque[tuple[Array, Array, Array]] = deque(maxlen=history)
    for steps_left in reversed(range(max_iter)):
        direction = _direction(gradient, pairs, scale)
        step, lowered, moved_gradient = _backtrack(
            objective, points[active], active, values[active], gradient, direction, is_last=not steps_left
        )
        change = moved_gradient - gradient
        curvature, change_norm = np.vecdot(step, change), np.vecdot(change, change)
        convex = (curvature > 1e-10 * change_norm) & (change_norm > 1e-30)
        pairs.append((step, change, np.divide(1, curvature, out=np.zeros_like(curvature), where=convex)))
        scale = np.divide(curvature, change_norm, out=2 * scale, where=convex)
        stalls = np.where(values[active] - lowered > tol * np.abs(lowered), 0, stalls + 1)
        points[active] += step
        values[active], gradient = lowered, moved_gradient
        if not (going := stalls < 2).all():
            active, gradient, scale, stalls = active[going], gradient[going], scale[going], stalls[going]
            pairs = deque(((s[going], y[going], rho[going]) for s, y, rho in pairs), maxlen=history)
            if not active.size:
                break
    return points, values, not active.size


def _computed(gradients: Gradients) -> Array:
    return gradients() if callable(gradients) else gradients


def _direction(gradient: Array, pairs: deque[tuple[Array, Array, Array]], scale: Array) -> Array:
    """The two-loop recursion (Nocedal and Wright, Algorithm 7.4)."""
    direction = -gradient
    alphas = []
    for step, change, rho in reversed(pairs):
        alphas.append(rho * np.vecdot(step, direction))
        direction -= alphas[-1][:, None] * change
    direction *= scale[:, None]
    for (step, change, rho), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - rho * np.vecdot(change, direction))[:, None] * step
    return direction


def _backtrack(
    objective: Objective,
    points: Array,
    problems: Array,
    values: Array,
    gradient: Array,
    direction: Array,
    *,
    is_last: bool,
) -> tuple[Array, Array, Array]:
    """Shorten each step until it passes Armijo's test. A problem where none passes stays where it is."""
    slope = np.minimum(np.vecdot(gradient, direction), 0)
    step, lowered, moved_gradient = np.zeros_like(direction), values.copy(), gradient.copy()
    trying, length = np.arange(len(points)), 1.0
    for _ in range(_MAX_BACKTRACKS):
        trial_values, trial_gradient = objective(points[trying] + direction, problems[trying])
        passed = trial_values <= values[trying] + 1e-4 * length * slope[trying]
        done = trying[passed]
        step[done], lowered[done] = direction[passed], trial_values[passed]
        if done.size and not is_last:
            moved_gradient[done] = _computed(trial_gradient)[passed]
        if passed.all():
            break
        trying, direction, length = trying[~passed], direction[~passed] * 0.3, length * 0.3
    return step, lowered, moved_gradient
