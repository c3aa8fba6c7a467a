import numpy as np
import pytest
from scipy.spatial.distance import cdist

from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.estimators.baselines.citation_knn import CitationKNN
from superbag.estimators.baselines.dm import DM, Links
from superbag.estimators.baselines.mildml import MildML, Pairs, pair_loss


def closest(first, second):
    return cdist(first, second, "sqeuclidean").min()


def test_scores_are_the_literal_vote_of_references_and_citers(bags, Y, rng):
    queries = rng.normal(size=(8, 2, 3))
    radii = [sorted(closest(bag, other) for other in bags)[4] for bag in bags]  # the first is the bag itself
    expected = []
    for query in queries:
        distances = np.array([closest(query, bag) for bag in bags])
        voters = [*np.argsort(distances)[:2], *np.flatnonzero(distances <= radii)]
        expected.append(Y[voters].mean(axis=0) - 0.5)
    np.testing.assert_allclose(
        CitationKNN(references=2).fit(bags, Y).decision_function(queries), expected, atol=1e-5
    )


def test_equally_near_bags_all_vote_however_the_distances_round():
    tokens = np.eye(7)[:, None] * 0.1 + 1 / 3
    model = CitationKNN(references=1, extra_citers=0).fit(tokens[:6], [0, 0, 1, 1, 1, 1])
    assert model.decision_function(tokens[6:]) == pytest.approx(4 / 6 - 0.5, abs=1e-5)


def test_a_tied_vote_between_two_classes_goes_to_the_first():
    model = CitationKNN(references=2, extra_citers=0).fit([[[0]], [[1]], [[8]], [[9]]], list("abab"))
    assert model.predict([[[0.9]]]).tolist() == ["a"]


def test_leave_one_out_prefers_many_voters_when_labels_are_noisy(rng):
    points = rng.normal(size=(200, 1, 1))
    y = (points.ravel() > 0) ^ (rng.random(200) < 0.2)
    assert CitationKNN(references=[1, 15]).fit(points, y).best_params_ == {"references": 15}


@pytest.mark.parametrize("references", [0, 1.5, [], [2, 0], "3", None])
def test_references_must_be_counts(bags, Y, references):
    with pytest.raises(InputError, match="references must be a positive integer"):
        CitationKNN(references=references).fit(bags, Y)


def test_mildml_loss_and_gradient_equal_the_formula(bags, Y, rng, slope_of):
    def literal(point):
        projected, losses = [bag @ point[:-1].reshape(3, 2) for bag in bags], {True: [], False: []}
        for i, j in zip(*np.triu_indices(len(bags), 1), strict=True):
            probability = 1 / (1 + np.exp(closest(projected[i], projected[j]) - point[-1]))
            similar = (Y[i] & Y[j]).any()
            losses[similar].append(-np.log(probability if similar else 1 - probability))
        return np.mean(losses[True]) + np.mean(losses[False])

    point = rng.normal(size=7)
    loss, gradient = pair_loss(bags, Pairs.draw(Y, 1000, rng), point)
    assert loss == pytest.approx(literal(point))
    np.testing.assert_allclose(gradient, slope_of(literal, point), atol=1e-6)


def test_sampled_pairs_are_balanced_and_ignore_a_label_of_every_bag(Y, rng):
    pairs = Pairs.draw(np.column_stack([Y, np.ones(12, bool)]), 10, rng)
    assert (len(pairs.bags), pairs.similar.sum()) == (10, 5)
    assert pairs.similar.tolist() == [(Y[i] & Y[j]).any() for i, j in pairs.bags]


def test_dm_scatters_are_sums_over_the_closest_pairs(bags, Y, rng):
    def outer(first, second):
        a, b = divmod(cdist(first @ projection, second @ projection).argmin(), len(second))
        return np.outer(first[a] - second[b], first[a] - second[b])

    centres, projection = Bags.from_sizes(rng.normal(size=(6, 3)), [2, 2, 2]), rng.normal(size=(3, 2))
    within = sum(outer(bags[i], centres[k]) for i, k in np.argwhere(Y))
    between = sum(outer(centres[k], centres[m]) for k, m in [(0, 1), (0, 2), (1, 2)])
    links = Links.closest(bags, Y, centres, projection)
    np.testing.assert_allclose(links.scatters(bags, centres), [within, between], atol=1e-9)
    metric = projection @ projection.T
    assert links.ratio == pytest.approx(np.vdot(metric, within) / np.vdot(metric, between))


@pytest.mark.parametrize(
    "model", [DM(n_components=1, n_centres=1), MildML(max_iter=30)], ids=["dm", "mildml"]
)
def test_the_projection_turns_away_from_loud_noise(model, rng):
    y = np.arange(60) % 3
    bags = rng.normal(size=(60, 2, 4)) * [0.1, 2, 2, 2]
    bags[..., 0] += y[:, None]
    weights = (model.fit(bags[:45], y[:45]).projection_ ** 2).sum(axis=1)
    assert weights[0] > 0.9 * weights.sum()
    assert model.score(bags[45:], y[45:]) == 1
