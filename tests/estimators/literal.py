"""The papers' equations, loop by loop. Nothing here uses superbag."""

import numpy as np


def super_bag(bags, Y, k):
    """Eq. 1."""
    return [instance for bag, labels in zip(bags, Y, strict=True) if labels[k] for instance in bag]


def elementary(instance, bag, metric):
    """Eq. 2."""
    return min((instance - x) @ metric @ (instance - x) for x in bag)


def class_distances(bags, Y, queries, significance=None, metrics=None):
    """M3I Eq. 5, of which M3I Eq. 3 and 4 and ISD Eq. 3, 4 and 13 are cases."""
    owners = [i for i, bag in enumerate(bags) for _ in bag]
    distances = np.zeros((len(queries), Y.shape[1]))
    for q, query in enumerate(queries):
        for k in range(Y.shape[1]):
            metric = np.eye(query.shape[1]) if metrics is None else metrics[k]
            for j, instance in enumerate(np.concatenate(bags)):
                if Y[owners[j], k]:
                    weight = 1 if significance is None else significance[j, k]
                    distances[q, k] += weight * elementary(instance, query, metric)
    return distances


def thresholds(training_distances, Y):
    """ISD Eq. 16."""
    return np.array([sum(Y[:, k] * training_distances[:, k]) / sum(Y[:, k]) for k in range(Y.shape[1])])


def simplex_step(z, target=1):
    """ISD Eq. 8 under the documented tie rule: from uniform weights toward the extreme instance."""
    uniform = np.full(len(z), 1 / len(z))
    extreme = np.eye(len(z))[z.argmax() if z.mean() < target else z.argmin()]
    if z.min() < target < z.max():
        share = (target - uniform @ z) / (extreme @ z - uniform @ z)
        return (1 - share) * uniform + share * extreme
    return extreme


def sparse_simplex_step(z, target=1):
    """ISD Eq. 8 on the fewest instances."""
    s = np.zeros(len(z))
    if not z.min() < target < z.max():
        s[np.abs(z - target).argmin()] = 1
        return s
    below, above = np.where(z < target, z, -np.inf).argmax(), np.where(z > target, z, np.inf).argmin()
    s[above] = (target - z[below]) / (z[above] - z[below])
    s[below] = 1 - s[above]
    return s


def algorithm_1(own_bags, gamma, p, iterations, smoothing, targets=None, step=simplex_step):
    """ISD Algorithm 1 for one class: w, each bag's s, and Eq. 6 after each iteration."""
    s = [np.full(len(bag), 1 / len(bag)) for bag in own_bags]
    D, objectives = np.eye(len(own_bags)), []
    targets = np.ones(len(own_bags)) if targets is None else targets
    for _ in range(iterations):
        X = np.column_stack([bag.T @ weights for bag, weights in zip(own_bags, s, strict=True)])
        w = np.linalg.solve(X @ D @ X.T + gamma * np.eye(len(X)), X @ D @ targets)
        s = [step(bag @ w, target) for bag, target in zip(own_bags, targets, strict=True)]
        squares = [
            (w @ bag.T @ weights - target) ** 2 + smoothing
            for bag, weights, target in zip(own_bags, s, targets, strict=True)
        ]
        D = np.diag([p / 2 * square ** (p / 2 - 1) for square in squares])
        objectives.append(sum(square ** (p / 2) for square in squares) + gamma * w @ w)
    return w, s, objectives


def slack(distances, Y):
    """The least slack that satisfies M3I Eq. 6."""
    return sum(
        max(0, 1 - (distances[i, n] - distances[i, p]))
        for i in range(len(Y))
        for p in np.flatnonzero(Y[i])
        for n in np.flatnonzero(~Y[i])
    )


def metric_objective(bags, Y, metrics, C):
    """M3I Eq. 7, with Euclidean neighbours."""
    distances = np.zeros(Y.shape)
    for i, bag in enumerate(bags):
        for k, metric in enumerate(metrics):
            for instance in super_bag(bags, Y, k):
                difference = min((instance - x for x in bag), key=np.linalg.norm)
                distances[i, k] += difference @ metric @ difference
    return distances[Y].sum() + C * slack(distances, Y)


def weight_objective(bags, Y, significance, metrics, C):
    """M3I Eq. 10."""
    weights = significance[np.repeat(Y, [len(bag) for bag in bags], axis=0)]
    return ((weights - 1) ** 2).sum() / 2 + C * slack(
        class_distances(bags, Y, bags, significance, metrics), Y
    )
