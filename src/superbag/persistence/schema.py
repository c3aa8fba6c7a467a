"""What a model file holds of each class. The tags and stored names here are the format.

A class may move, and its attributes may be renamed, without a new format version: only this table follows.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from superbag.core.bags import Bags
from superbag.core.errors import InputError
from superbag.core.validation import check_bags
from superbag.estimators.baselines.b2c import B2C, ClassPools
from superbag.estimators.baselines.b2c_m import B2CM
from superbag.estimators.baselines.citation import CitationVote
from superbag.estimators.baselines.citation_knn import CitationKNN
from superbag.estimators.baselines.dd import DiverseDensity, Frame
from superbag.estimators.baselines.dd_svm import DDSVM
from superbag.estimators.baselines.dm import DM
from superbag.estimators.baselines.em_dd import EMDD
from superbag.estimators.baselines.mi_svm_bag import MISVMBag
from superbag.estimators.baselines.mi_svm_instance import MISVMInstance
from superbag.estimators.baselines.migraph import MiGraph
from superbag.estimators.baselines.mildml import MildML
from superbag.estimators.baselines.miles import MILES
from superbag.estimators.baselines.mimlboost import MIMLBoost, Round
from superbag.estimators.baselines.mimlsvm import MIMLSVM
from superbag.estimators.baselines.mimlsvm_plus import MIMLSVMPlus
from superbag.estimators.baselines.pooled_svm import PooledSVM
from superbag.estimators.baselines.pooled_trees import PooledTrees
from superbag.estimators.baselines.prior import Prior
from superbag.estimators.baselines.set_kernel import WeightedBags
from superbag.estimators.by_label import ByLabel
from superbag.estimators.class_to_bag.c2b import C2B
from superbag.estimators.class_to_bag.class_distance import ClassDistance
from superbag.estimators.class_to_bag.decision import Bumps, LogisticRule
from superbag.estimators.class_to_bag.isd import ISD
from superbag.estimators.class_to_bag.m3i import M3I
from superbag.estimators.codebook.centres import Centres
from superbag.estimators.codebook.codebook import Codebook
from superbag.estimators.codebook.columns import Columns
from superbag.estimators.codebook.instance_scores import InstanceSum, Patterns
from superbag.estimators.codebook.learners import CodebookHead, CodebookModel
from superbag.estimators.covariates.adjustment import Adjustment
from superbag.estimators.covariates.encoding import Category, Encoding, Measurement
from superbag.estimators.kernel.auto import Auto
from superbag.estimators.kernel.kernel_c2b import KernelC2B
from superbag.estimators.kernel.scalings import Scaling
from superbag.estimators.kernel.similarities import Head, SimilarityModel
from superbag.estimators.model import BagModel, DecisionThreshold
from superbag.estimators.networks.attention import GatedAttention
from superbag.estimators.networks.mi_net import MiNet
from superbag.estimators.networks.network import Layer, Network
from superbag.estimators.networks.network_estimator import Inputs
from superbag.estimators.novelty import Novelty, Reference
from superbag.estimators.ordinal import AutoOrdinal, CodebookOrdinal, GradeRule, OrdinalModel, PriorOrdinal
from superbag.estimators.regression.auto import (
    AutoRegressor,
    Curves,
    MeanKernel,
    OnPart,
    PrimaryInstance,
    TanimotoKernel,
    VectorRidge,
)
from superbag.estimators.regression.base import Residuals, TargetModel
from superbag.estimators.regression.codebook import CodebookRegressor, Explained
from superbag.estimators.regression.kernel_c2b import KernelC2BRegressor
from superbag.estimators.regression.model import RegressionModel
from superbag.estimators.regression.networks import GatedAttentionRegressor, MiNetRegressor, NetworkMean
from superbag.estimators.regression.pooled_svm import PooledMachine, PooledSVMRegressor
from superbag.estimators.regression.pooled_trees import PooledForest, PooledTreesRegressor
from superbag.estimators.regression.prior import PriorRegressor
from superbag.estimators.regression.stacking import WeightedSum
from superbag.estimators.scaling import BagScaler
from superbag.estimators.survival.auto import AutoSurvival
from superbag.estimators.survival.base import Baseline
from superbag.estimators.survival.codebook import CodebookSurvival
from superbag.estimators.survival.model import SurvivalModel
from superbag.estimators.survival.networks import GatedAttentionSurvival
from superbag.estimators.survival.prior import PriorSurvival
from superbag.estimators.training_record import TrainingNames, TrainingRecord
from superbag.estimators.witness.instance_model import MOST_POOLED, InstanceModel, Space
from superbag.estimators.witness.witness import Ensemble, Term, Witness
from superbag.solvers.forest import Forest
from superbag.solvers.landmark_ridge import LandmarkRidge
from superbag.solvers.primary_instance import Concept
from superbag.solvers.svm import Machines


class Stored(NamedTuple):
    """How one class is stored.

    Attributes
    ----------
    tag : str
        What a file calls the class.
    kind : type
    state : mapping
        From a name in the file to the attribute that holds it. An estimator gets these set after it is
        built from its parameters; any other class gets them as its constructor's arguments.
    is_sound : callable, optional
        A check for a class whose stored indices compiled loops follow unchecked.
    """

    tag: str
    kind: type
    state: Mapping[str, str]
    is_sound: Callable[[Any], bool] | None = None

    @property
    def is_estimator(self) -> bool:
        return issubclass(self.kind, BaseEstimator)


def _same(*names: str) -> dict[str, str]:
    return {name: name for name in names}


def _are_sound_bags(bags: Bags) -> bool:
    try:
        check_bags(bags)
    except InputError:
        return False
    # Differences of extreme offsets would wrap around.
    in_range = 0 <= bags.offsets.min() <= bags.offsets.max() <= len(bags.instances)
    return bags.offsets.ndim == 1 and bags.offsets.dtype.kind == "i" and in_range


def _has_labels_per_bag(pools: ClassPools) -> bool:
    return len(pools.Y) == len(pools.lifted)


def _has_sound_counts(model: InstanceModel) -> bool:
    return bool(((model.counts >= 1) & (model.counts <= MOST_POOLED)).all())


def _has_sound_shapes(centres: Centres) -> bool:
    scaling, axes = centres.scaling, centres.axes
    width = scaling.offset.shape if axes is None else axes.shape[1:]
    keeps_width = scaling.rotation is None and scaling.knots is None
    is_vector = scaling.offset.ndim == 1 and scaling.offset.shape == scaling.divisor.shape
    return keeps_width and is_vector and centres.points.shape[1:] == width and centres.points.size > 0


def _has_no_loop(forest: Forest) -> bool:
    inner = np.flatnonzero(forest.features >= 0)
    return bool((forest.children[inner] > inner[:, None]).all())


_FEATURES = _same("n_features_in_", "feature_names_")
_CLASSIFIER = {
    **_FEATURES,
    **_same("classes_", "best_params_"),
    "trained_classes": "_seen",
    "label_matrix_dtype": "_label_dtype",
    "always_labelled": "_always_labelled",
    "score_shifts": "_score_offsets",
    "label_names": "_label_names",
    "positive_class": "_positive",
}
_CLASS_TO_BAG = {
    **_CLASSIFIER,
    **_same("thresholds_", "significance_"),
    "class_distance": "_distance",
    "inner_distances": "_inner_distances",
    "decision_rule": "_rule",
    "instance_origins": "_origins",
}
_ISD = _CLASS_TO_BAG | _same("projections_", "n_iter_", "objective_trace_")
_M3I = _CLASS_TO_BAG | _same(
    "metric_trace_", "weight_trace_", "objective_trace_", "n_iter_", "converged_", "gap_"
)
_SIMILARITIES = {
    **_CLASSIFIER,
    "similarity_models": "_models",
    "intercepts": "_intercepts",
    "instance_origins": "_origins",
}
_ADJUSTED = {"adjustments": "_adjustments"}
_COUNTING = {"codebook": "_codebook", "instance_sum": "_instance_sum", **_ADJUSTED}
_AUTO = {
    **_SIMILARITIES,
    "forest": "_forest",
    "forest_weight": "_forest_weight",
    "witness_models": "_ensemble",
    "instances_per_bag": "_size_limit",
    "keeps_salient": "_keeps_salient",
    **_COUNTING,
}
_CODEBOOK = _CLASSIFIER | _COUNTING | {"intercepts": "_intercepts", "instance_origins": "_origins"}
_WITNESS = _CLASSIFIER | {
    "witness_models": "_ensemble",
    "intercepts": "_intercepts",
    "instance_origins": "_origins",
}
_ONE_SIDED = {"is_reversed": "_is_reversed"}
_CONCEPTS = _CLASSIFIER | _ONE_SIDED | {"frame": "_frame", "concepts": "_concepts"}
_SVMS = _CLASSIFIER | {"machines": "_machines", "kernel_width": "_width"}
_VECTOR_SVMS = _SVMS | {"training_vectors": "_vectors"}
_SET_SVMS = _SVMS | {"training_bags": "_train", "kernel_lengths": "_lengths"}
_DD_SVM = _VECTOR_SVMS | {"frame": "_frame", "prototypes": "_prototypes", "prototype_spread": "_spread"}
_INSTANCE_SVMS = _SVMS | _ONE_SIDED | {"landmarks": "_landmarks"}
_NETWORKS = _CLASSIFIER | {"networks": "_networks", "input_centre": "_centre", "input_unit": "_unit"}
_POOLS = _CLASSIFIER | {"class_pools": "_pools"}
_VOTE = _CLASSIFIER | _ONE_SIDED | {"citation_vote": "_vote"}
_SCALING = {"view": "scaling"}
_MODEL = {
    **_same("recipe_", "label_names_", "training_bag_ids_", "cut_"),
    "training_record": "training_record_",
    "training_names": "training_names_",
}
_REGRESSOR = {
    **_FEATURES,
    **_same("best_params_"),
    "target_models": "_models",
    "is_matrix": "_is_matrix",
    "label_names": "_label_names",
}
_ORDINAL = _FEATURES | _same("classes_", "best_params_") | {"regressor": "_regressor", "grade_rule": "_rule"}
_SURVIVAL = {
    **_FEATURES,
    **_ADJUSTED,
    **_same("best_params_"),
    "predictor": "_predictor",
    "baseline": "_baseline",
    "median_risk": "_median_risk",
    "label_names": "_label_names",
}

_ESTIMATORS = (
    Stored("model", BagModel, _MODEL),
    Stored("scaler", BagScaler, _FEATURES | _same("offset_", "divisor_")),
    Stored("c2b", C2B, _CLASS_TO_BAG),
    Stored("isd", ISD, _ISD),
    Stored("m3i", M3I, _M3I),
    Stored("kernel-c2b", KernelC2B, _SIMILARITIES),
    Stored("auto", Auto, _AUTO),
    Stored("codebook", Codebook, _CODEBOOK),
    Stored("witness", Witness, _WITNESS),
    Stored("dd", DiverseDensity, _CONCEPTS),
    Stored("em-dd", EMDD, _CONCEPTS),
    Stored("dd-svm", DDSVM, _DD_SVM),
    Stored("mimlboost", MIMLBoost, _CLASSIFIER | {"rounds": "_rounds"}),
    Stored("mimlsvm", MIMLSVM, _VECTOR_SVMS | {"hausdorff_kind": "_distance", "medoids_": "medoids_"}),
    Stored("mimlsvm+", MIMLSVMPlus, _SET_SVMS),
    Stored("migraph", MiGraph, _SET_SVMS),
    Stored("b2c", B2C, _POOLS),
    Stored("b2c-m", B2CM, _POOLS | _same("transforms_")),
    Stored("dm", DM, _VOTE | _same("projection_")),
    Stored("mildml", MildML, _VOTE | _same("projection_")),
    Stored("citation-knn", CitationKNN, _VOTE),
    Stored("miles", MILES, _SVMS | {"prototypes": "_prototypes"}),
    Stored("mi-svm-instance", MISVMInstance, _INSTANCE_SVMS),
    Stored("mi-svm-bag", MISVMBag, _INSTANCE_SVMS),
    Stored("mi-net", MiNet, _NETWORKS | _ONE_SIDED),
    Stored("attention", GatedAttention, _NETWORKS),
    Stored("prior", Prior, _CLASSIFIER | _ADJUSTED | {"frequencies": "_frequencies"}),
    Stored("pooled-svm", PooledSVM, _VECTOR_SVMS),
    Stored("pooled-trees", PooledTrees, _CLASSIFIER | {"forest": "_forest"}),
)
_PARTS = (
    Stored("bags", Bags, _same("instances", "offsets", "feature_names"), _are_sound_bags),
    Stored("bumps", Bumps, _same("whitening", "centres")),
    Stored("centres", Centres, _same("scaling", "axes", "points", "members"), _has_sound_shapes),
    Stored("codebook-columns", Columns, _same("populations", "least_share", "width", "means", "units")),
    Stored("codebook-head", CodebookHead, _same("block", "coefficients", "landmarks", "width")),
    Stored("codebook-model", CodebookModel, _same("centres", "columns", "heads", "intercepts")),
    Stored("codebook-patterns", Patterns, _same("centres", "width", "by_centre", "by_feature")),
    Stored("instance-sum", InstanceSum, _same("parts", "factors", "intercepts")),
    Stored("citation-vote", CitationVote, _same("bags", "Y", "references", "radii", "unit", "weights")),
    Stored("class-distance", ClassDistance, _same("instances", "weights", "transforms", "width", "baseline")),
    Stored("cut", DecisionThreshold, _same("positive", "threshold")),
    Stored("class-pools", ClassPools, _same("lifted", "Y"), _has_labels_per_bag),
    Stored(
        "forest",
        Forest,
        _same("roots", "features", "thresholds", "children", "votes", "n_labels"),
        _has_no_loop,
    ),
    Stored("frame", Frame, _same("columns", "centre", "unit")),
    Stored("head", Head, _same("form", "width", "coefficients")),
    Stored("landmark-ridge", LandmarkRidge, _same("landmarks", "width", "coefficients")),
    Stored(
        "logistic-rule",
        LogisticRule,
        _same("mean", "spread", "units", "bumps", "coefficients", "intercepts", "loss"),
    ),
    Stored("machines", Machines, _same("coefficients", "intercepts")),
    Stored("network", Network, _same("encoder", "head", "attention")),
    Stored("network-layer", Layer, _same("weights", "biases")),
    Stored("novelty", Novelty, _same("reference", "centres", "units", "held_out")),
    Stored("novelty-reference", Reference, _same("scaler", "anchors", "shares")),
    Stored("round", Round, _same("learner", "weight")),
    Stored("similarity-model", SimilarityModel, _SCALING | _same("anchors", "heads")),
    Stored("training-names", TrainingNames, _same("ids", "groups", "salt", "ids_count_up")),
    Stored("training-record", TrainingRecord, _same("signatures", "weights", "novelty", "score_levels")),
    Stored("view", Scaling, _same("name", "offset", "divisor", "rotation", "knots")),
    Stored("witness-committee", Ensemble, {"seats": "terms"} | _same("intercepts")),
    Stored(
        "witness-model",
        InstanceModel,
        _same("space", "support", "origins", "coefficients", "intercepts", "counts"),
        _has_sound_counts,
    ),
    Stored("witness-seat", Term, _same("model", "column", "weight")),
    Stored("witness-space", Space, _SCALING | _same("width", "length")),
    Stored("weighted-bags", WeightedBags, _same("bags", "weights")),
)
_REGRESSION = (
    Stored("regression-model", RegressionModel, _MODEL),
    Stored("auto-regressor", AutoRegressor, _REGRESSOR | _ADJUSTED),
    Stored("codebook-regressor", CodebookRegressor, _REGRESSOR | _ADJUSTED),
    Stored("kernel-c2b-regressor", KernelC2BRegressor, _REGRESSOR),
    Stored("pooled-svm-regressor", PooledSVMRegressor, _REGRESSOR),
    Stored("pooled-trees-regressor", PooledTreesRegressor, _REGRESSOR),
    Stored("mi-net-regressor", MiNetRegressor, _REGRESSOR),
    Stored("attention-regressor", GatedAttentionRegressor, _REGRESSOR),
    Stored("prior-regressor", PriorRegressor, _REGRESSOR | _ADJUSTED),
    Stored("concept", Concept, _same("linear", "quadratic", "offset", "bend", "intercept")),
    Stored("curves", Curves, _same("concept", "coefficients", "intercept")),
    Stored("explained", Explained, _same("predictor", "centres", "instance_sum")),
    Stored("mean-kernel", MeanKernel, _same("scaler", "width")),
    Stored("on-part", OnPart, _same("columns", "limit", "predictor")),
    Stored("primary-instance", PrimaryInstance, _SCALING | _same("concepts")),
    Stored("tanimoto-kernel", TanimotoKernel, _same("columns")),
    Stored("vector-ridge", VectorRidge, _same("kernel", "anchors", "coefficients", "intercept")),
    Stored("network-inputs", Inputs, _same("centre", "unit")),
    Stored("network-mean", NetworkMean, _same("inputs", "networks", "sign")),
    Stored("pooled-forest", PooledForest, _same("forest", "columns", "sees_shape")),
    Stored("pooled-machine", PooledMachine, _same("vectors", "width", "machines")),
    Stored("residuals", Residuals, _same("errors", "covered")),
    Stored("target-model", TargetModel, _same("predictor", "centre", "unit", "residuals")),
    Stored("weighted-sum", WeightedSum, _same("intercept", "weights", "predictors")),
)
_CLINICAL = (
    Stored("ordinal-model", OrdinalModel, _MODEL),
    Stored("auto-ordinal", AutoOrdinal, _ORDINAL),
    Stored("codebook-ordinal", CodebookOrdinal, _ORDINAL),
    Stored("prior-ordinal", PriorOrdinal, _ORDINAL),
    Stored("grade-rule", GradeRule, _same("cuts", "slope", "mean", "stretch")),
    Stored("survival-model", SurvivalModel, _MODEL | {"times": "_times"}),
    Stored("auto-survival", AutoSurvival, _SURVIVAL),
    Stored("codebook-survival", CodebookSurvival, _SURVIVAL),
    Stored("attention-survival", GatedAttentionSurvival, _SURVIVAL),
    Stored("prior-survival", PriorSurvival, _SURVIVAL),
    Stored("baseline-hazard", Baseline, _same("times", "hazards", "end")),
    Stored(
        "adjustment",
        Adjustment,
        _same("encoding", "form", "alpha", "bag_weight", "coefficients", "intercepts"),
    ),
    Stored("covariate-encoding", Encoding, _same("covariates", "means", "units")),
    Stored("covariate-category", Category, _same("name", "levels", "shares")),
    Stored("covariate-measurement", Measurement, _same("name", "median", "low", "high", "knots", "has_gaps")),
    Stored("by-label", ByLabel, _same("models")),
)
# After a fit on a label matrix with gaps, these hold a classifier for each label and nothing of their own.
_OF_GAPS = {
    kind: Stored(f"{name}-by-label", kind, _CLASSIFIER | {"by_label": "_by_label"})
    for name, kind in {"auto": Auto, "codebook": Codebook, "prior": Prior}.items()
}
BY_CLASS = {stored.kind: stored for stored in (*_ESTIMATORS, *_PARTS, *_REGRESSION, *_CLINICAL)}
BY_TAG = {stored.tag: stored for stored in (*BY_CLASS.values(), *_OF_GAPS.values())}


def stored_as(value: Any) -> Stored | None:
    """None for what a model file cannot hold."""
    return (_OF_GAPS if getattr(value, "_by_label", None) else BY_CLASS).get(type(value))
