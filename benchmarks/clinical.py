"""Survival, covariates and grades: real cohorts, made-up ones with a known hazard, and false alarms.

FOLDER holds the cohorts ki67, all_cytof, lung_mif and kidney_igan. The Cox rivals are scikit-survival's.
Every figure is a mean over 5 x 5 folds, which all methods share, unless --repeats says otherwise.
"""

from __future__ import annotations

import argparse
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.metrics import cohen_kappa_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sksurv.linear_model import CoxPHSurvivalAnalysis
from sksurv.util import Surv

from superbag import BagData, make_method, read_bags
from superbag.core.bags import Array
from superbag.core.validation import check_bags
from superbag.datasets.planted import make_relapses, make_slides, planted_risks, with_follow_up
from superbag.estimators.registry import NO_VARIANT
from superbag.experiment.added_value import AddedValue
from superbag.experiment.cross_validation import COVARIATES_ALONE, WITH_COVARIATES, Result
from superbag.experiment.evaluation import Evaluation
from superbag.experiment.folds import split_bags
from superbag.experiment.protocol import Protocol
from superbag.metrics import concordance, spearman

N_PATIENTS, N_DRAWS, N_NOISE_DRAWS, FIRST_SEED = 200, 5, 100, 1000
LOG_HAZARD_OF_A_WITNESS = 1.5
KI67_COVARIATES = ["AGE_AT_DX", "NodeSt", "Tstage", "HistologicalGrade", "Her2_path_qIF", "RACE"]
KI67_TREATMENTS = ["RadjCHEMO", "RadjRAD", "HORM_4cat"]
KIDNEY_GRADES = [">60", "30-60", "<30"]
COX_ALPHAS, LEAST_COX_ALPHA = [1, 10, 100, 1000, 10_000], 0.1

Rival = Callable[[BagData, BagData], Array]  # from training and test bags to the test bags' risks


def read_ki67(folder: Path) -> BagData:
    cells = pd.read_csv(folder / "ki67" / "cells.csv.gz")
    return read_bags(
        pd.DataFrame({"bag": cells["PATIENT_ID"], "log_marker": np.log(cells["Marker"])}),
        label_file=folder / "ki67" / "patients.csv",
        task="survival",
        covariate_columns=KI67_COVARIATES + KI67_TREATMENTS,
    )


def read_cytof(folder: Path) -> BagData:
    markers = read_bags(folder / "all_cytof", task="survival").bags.feature_names or ()
    others = [name for name in markers if not name.endswith("(v)")]
    return read_bags(folder / "all_cytof", task="survival", ignore_columns=others)


def read_lung(folder: Path) -> BagData:
    cells = pd.read_csv(folder / "lung_mif" / "lung_df_small.csv.gz")
    flags = cells.filter(like="phenotype").apply(lambda column: column.str.endswith("+").astype(float))
    table = cells[["patient_id", "survival_days", "survival_status"]].join(flags)
    return read_bags(table, bag_column="patient_id", task="survival")


def ours(method: str, *, with_covariates: bool = False) -> Rival:
    def risks(train: BagData, test: BagData) -> Array:
        train = train if with_covariates else replace(train, covariates=None)
        return make_method(method, task="survival").fit(train).predict(test)

    return risks


def records(data: BagData) -> Array:
    return Surv.from_arrays(data.y[:, 1] == 1, data.y[:, 0])


def pooled_cox(train: BagData, test: BagData) -> Array:
    """Ridge Cox on each feature's mean and deviation, with the penalty from three inner folds."""
    rows = [
        np.array([np.append(bag.mean(axis=0), bag.std(axis=0)) for bag in part.bags])
        for part in (train, test)
    ]
    folds = list(StratifiedKFold(3, shuffle=True, random_state=0).split(rows[0], train.y[:, 1]))
    search = GridSearchCV(CoxPHSurvivalAnalysis(), {"alpha": COX_ALPHAS}, cv=folds)
    return make_pipeline(StandardScaler(), search).fit(rows[0].astype(float), records(train)).predict(rows[1])


def clinical_cox(train: BagData, test: BagData) -> Array:
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    model = make_pipeline(columns, CoxPHSurvivalAnalysis(alpha=LEAST_COX_ALPHA))
    return model.fit(train.covariates, records(train)).predict(test.covariates)


def quietly(function: Callable[..., object], *arguments: object) -> object:
    with warnings.catch_warnings(action="ignore"):
        return function(*arguments)


def by_fold(data: BagData, score: Callable[[BagData, BagData], object], repeats: int) -> list:
    splits = split_bags(data, folds=5, repeats=repeats, seed=0)
    return Parallel(-1)(
        delayed(quietly)(score, data.subset(train), data.subset(test)) for train, test in splits
    )


def harrell(data: BagData, rival: Rival, repeats: int) -> list[float]:
    return by_fold(data, lambda train, test: concordance(test.y, rival(train, test)), repeats)


def cohorts(folder: Path, repeats: int) -> pd.DataFrame:
    sets = {"ki67": read_ki67(folder), "all_cytof": read_cytof(folder), "lung_mif": read_lung(folder)}
    rivals = {name: ours(name) for name in ("auto", "codebook", "attention")} | {"ridge Cox": pooled_cox}
    table = pd.DataFrame(
        {
            name: {own: np.mean(harrell(data, rival, repeats)) for own, rival in rivals.items()}
            for name, data in sets.items()
        }
    )
    return table.assign(mean=table.mean(axis=1))


def covariates(folder: Path, repeats: int) -> pd.DataFrame:
    data, table = read_ki67(folder), {}
    rivals = {"Cox alone": clinical_cox} | {
        name: ours(name, with_covariates=True) for name in ("prior", "auto")
    }
    for title, names in {
        "at diagnosis": KI67_COVARIATES,
        "and treatments": KI67_COVARIATES + KI67_TREATMENTS,
    }.items():
        own = replace(data, covariates=data.covariates[names])
        table[title] = {name: np.mean(harrell(own, rival, repeats)) for name, rival in rivals.items()}
    return pd.DataFrame(table)


def by_a_share(seed: int) -> tuple[BagData, Array]:
    data = make_relapses(n_bags=N_PATIENTS, size=500, seed=seed)
    return data, planted_risks(data)


def by_a_witness(seed: int) -> tuple[BagData, Array]:
    slides = make_slides(n_bags=N_PATIENTS, size=300, n_features=32, distance=7, seed=seed)
    risks = LOG_HAZARD_OF_A_WITNESS * slides.y
    return with_follow_up(slides, risks, np.random.default_rng([seed, 1])), risks


def by_enrolment(seed: int) -> tuple[BagData, Array]:
    """Half of the patients enrolled late, and are censored early. A feature marks them, and nothing else."""
    rng, is_late = np.random.default_rng(seed), np.arange(N_PATIENTS) % 2
    bags = rng.normal(size=(N_PATIENTS, 50, 10))
    bags[:, :, 0] += 2 * is_late[:, None]
    until_event = rng.exponential(40, N_PATIENTS)
    until_end = rng.uniform(0, 1, N_PATIENTS) * np.where(is_late, 25, 150)
    y = np.column_stack([np.minimum(until_event, until_end), until_event <= until_end])
    return BagData(check_bags(bags), y, np.arange(N_PATIENTS).astype(str), task="survival"), np.zeros(
        N_PATIENTS
    )


def made_up(folder: Path, repeats: int) -> pd.DataFrame:
    rows = []
    for make in (by_a_share, by_a_witness, by_enrolment):
        for data, risks in map(make, range(FIRST_SEED, FIRST_SEED + N_DRAWS)):
            splits = split_bags(data, folds=5, repeats=repeats, seed=0)
            true = np.mean([concordance(data.y[test], risks[test]) for _, test in splits])
            found = {name: np.mean(harrell(data, ours(name), repeats)) for name in ("auto", "codebook")}
            rows.append({"problem": make.__name__, "true risk": true, **found, "gap": true - found["auto"]})
    by_problem = pd.DataFrame(rows).groupby("problem")
    return by_problem.mean().assign(least_gap=by_problem["gap"].min(), widest_gap=by_problem["gap"].max())


def bags_add(seed: int, log_hazard_of_bags: float, repeats: int) -> bool:
    """The verdict of a comparison, where age and stage tell, and the bags' first feature may."""
    rng, n_patients = np.random.default_rng(seed), N_PATIENTS // 2
    table = pd.DataFrame(
        {"age": rng.normal(60, 10, n_patients), "stage": rng.choice(["I", "II", "III"], n_patients)}
    )
    hidden, bags = rng.normal(size=n_patients), rng.normal(size=(n_patients, 20, 5))
    bags[:, :, 0] += hidden[:, None]
    risks = (0.07 * table["age"] + 0.6 * table["stage"].str.len()).to_numpy() + log_hazard_of_bags * hidden
    data = BagData(check_bags(bags), None, np.arange(n_patients).astype(str), covariates=table)
    data = with_follow_up(data, risks, rng)
    splits = split_bags(data, folds=5, repeats=repeats, seed=0)

    def result(name: str, variant: str, method: str) -> Result:
        rival = ours(method, with_covariates=True)
        values = [
            concordance(data.y[test], rival(data.subset(train), data.subset(test))) for train, test in splits
        ]
        return Result("", name, variant, scores=[{"harrell_c": value} for value in values])

    alone, both = result(COVARIATES_ALONE, NO_VARIANT, "prior"), result("auto", WITH_COVARIATES, "auto")
    return AddedValue(Evaluation("", Protocol(), data, splits, [alone, both]), alone, both, both).bags_add


def verdicts(folder: Path, repeats: int) -> pd.DataFrame:
    rows = {}
    for title, (effect, n_draws) in {
        "noise": (0.0, N_NOISE_DRAWS),
        "telling": (1.0, N_NOISE_DRAWS // 5),
    }.items():
        seeds = range(FIRST_SEED, FIRST_SEED + n_draws)
        said = Parallel(-1)(delayed(quietly)(bags_add, seed, effect, repeats) for seed in seeds)
        rows[title] = {"draws": n_draws, "the bags add something": sum(said)}
    return pd.DataFrame(rows).T


def grades(folder: Path, repeats: int) -> pd.DataFrame:
    path = folder / "kidney_igan" / "Kidney_IgAN_G.h5ad"
    data = read_bags(
        path, bag_column="sampleID", label_columns="status", task="ordinal", classes=KIDNEY_GRADES
    )

    def scores(train: BagData, test: BagData) -> pd.DataFrame:
        rows, truth = {}, test.named_y.codes
        for task, method in (("ordinal", "auto"), ("ordinal", "codebook"), ("classification", "auto")):
            model = make_method(method, task=task).fit(train.bags, train.named_y.codes)
            expected, predicted = model.predict_proba(test.bags) @ np.arange(3), model.predict(test.bags)
            rows[f"{method}, {task}"] = {
                "Spearman": spearman(truth, expected),
                "Spearman of the grades": spearman(truth, predicted),
                "kappa": cohen_kappa_score(truth, predicted, weights="quadratic"),
                "accuracy": np.mean(truth == predicted),
            }
        return pd.DataFrame(rows).T

    return pd.concat(by_fold(data, scores, repeats)).groupby(level=0).mean()


PARTS = {part.__name__: part for part in (cohorts, covariates, made_up, verdicts, grades)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    for name in options.only:
        print(
            name,
            quietly(PARTS[name], options.folder, options.repeats).round(3).to_string(),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
