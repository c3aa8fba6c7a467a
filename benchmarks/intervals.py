"""How often the 95% intervals of ``evaluate`` hold the true value, on made-up patients.

A patient's slides share a label and most of their noise. The true value is that of a very large cohort.
"""

import numpy as np
import pandas as pd
from scipy.special import expit

from superbag.assessment.bootstrap import class_scorer, metrics_table
from superbag.core.groups import Groups
from superbag.experiment.curves import Answers

COHORTS, SLIDES, LARGE = 1000, 4, 200_000
POSITIVE_SHARE, SIGNAL, PATIENT_NOISE, SLIDE_NOISE = 0.4, 1.5, 0.9, 0.45


def cohort(n_patients, rng):
    """The scorer of its slides, and their patients."""
    patients = np.repeat(np.arange(n_patients), SLIDES)
    is_ill = (np.arange(n_patients) < POSITIVE_SHARE * n_patients)[patients]
    noise = PATIENT_NOISE * rng.normal(size=n_patients)[patients] + SLIDE_NOISE * rng.normal(size=len(is_ill))
    score = SIGNAL * (is_ill - 0.5) + noise
    truth, scores = np.column_stack([~is_ill, is_ill]), np.column_stack([-score, score])
    answers = Answers(truth, scores > 0, scores, expit(SIGNAL * scores), np.ones(2, bool))
    return class_scorer(answers, np.array([False, True])), patients


def coverage(n_patients, true_values, rng, *, grouped):
    hits = []
    for _ in range(COHORTS):
        scorer, patients = cohort(n_patients, rng)
        groups = Groups.named(patients) if grouped else Groups.singletons(len(patients))
        table = metrics_table(scorer, groups, rng).set_index("metric")
        hits.append((table["low"] <= true_values) & (true_values <= table["high"]))
    return pd.DataFrame(hits).mean()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    true_values = pd.DataFrame(cohort(LARGE, rng)[0](np.ones((1, LARGE * SLIDES)))).iloc[0]
    rows = {f"{n} patients": coverage(n, true_values, rng, grouped=True) for n in (10, 20, 50, 200)}
    rows["50, without groups"] = coverage(50, true_values, rng, grouped=False)
    print(pd.DataFrame({"true value": true_values, **rows}).T.round(3).to_string())
