import math
from dataclasses import replace

import numpy as np
import pytest
from report.synthetic import bag_data, evaluation, result, whole_reproduction
from scipy import stats

from superbag.experiment.folds import Split
from superbag.reproduction.claims import corrected_t_test, judge_claims

BASE = np.array([0.5, 0.9, 0.6, 0.8, 0.7])
GAINS = np.array([0.02, 0.03, 0.01, 0.04, 0.03])


def isd_against_isd_ls(isd, isd_ls, data=None):
    results = [result("isd", "paper", accuracy=isd), result("isd-ls", "paper", accuracy=isd_ls)]
    return evaluation("musk1", data or bag_data(n_bags=2000), results)


def only_claim(evaluated):
    (claim,) = judge_claims([evaluated]).itertuples()
    return claim


def test_the_t_test_is_nadeau_and_bengios_formula():
    mean = sum(GAINS) / 5
    variance = sum((gain - mean) ** 2 for gain in GAINS) / 4
    t = mean / math.sqrt((1 / 5 + 20 / 80) * variance)
    assert corrected_t_test(GAINS, 20 / 80) == pytest.approx((t, 2 * stats.t.sf(t, df=4)))


def test_equal_differences_never_give_a_p_of_zero():
    assert corrected_t_test(np.full(5, 0.05), 0.25)[1] == stats.binomtest(5, 5).pvalue
    t = 1 / math.sqrt(1 / 5 + 0.25)
    assert corrected_t_test(np.full(5, 0.05), 0.25, one_bag=0.05) == pytest.approx(
        (t, 2 * stats.t.sf(t, df=4))
    )


def test_without_overlap_it_is_the_paired_t_test():
    assert corrected_t_test(GAINS, 0) == pytest.approx(tuple(stats.ttest_rel(BASE + GAINS, BASE)))


@pytest.mark.parametrize(
    ("gains", "outcome"),
    [
        (GAINS, "supported"),
        (-GAINS, "contradicted"),
        (GAINS - 0.01, "not significant"),  # the uncorrected test would pass it, at p = 0.035
        (0, "not significant"),
        (0.05, "supported"),
        (1 / 400, "not significant"),  # one bag on every fold
    ],
)
def test_outcomes_come_from_paired_folds(gains, outcome):
    assert only_claim(isd_against_isd_ls(BASE + gains, BASE)).outcome == outcome


def test_the_correction_takes_the_real_sizes_of_the_splits():
    splits = [Split(np.arange(1200), np.arange(1200, 2000))] * 5
    claim = only_claim(replace(isd_against_isd_ls(BASE + GAINS, BASE), splits=splits))
    assert claim.t == pytest.approx(corrected_t_test(GAINS, 40 / 60)[0])


def test_a_single_split_is_untestable():
    claim = only_claim(isd_against_isd_ls([0.9], [0.5], bag_data(official_split=True)))
    assert (claim.outcome, claim.difference) == ("untestable", pytest.approx(0.4))


def test_a_method_without_scores_leaves_its_claim_not_run():
    assert only_claim(isd_against_isd_ls(BASE, [])).outcome == "not run"


def test_each_paper_meets_the_rivals_that_it_lists_on_the_set():
    claims = judge_claims([e for e in whole_reproduction() if e.dataset in ("voc", "fox")])
    beaten = claims.groupby(["dataset", "better"])["worse"].agg(set)
    assert beaten["voc", "isd"] == {"isd-ls", "dd", "dd-svm", "mimlsvm", "migraph", "mimlsvm+"}
    assert beaten["voc", "m3i"] == {"c2b-m", "c2b-sc", "mimlboost", "mimlsvm", "dm", "mildml", "b2c", "b2c-m"}
    assert beaten["fox", "m3i"] == {"c2b-m", "c2b-sc"}
    assert set(claims.loc[~claims["in_paper"], ["paper", "dataset"]].itertuples(index=False)) == {
        ("m3i", "fox")
    }
    assert set(claims.loc[claims["dataset"] == "voc", "metric"]) == {"average_precision"}
