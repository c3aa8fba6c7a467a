"""The one table of method names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.util import find_spec
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from superbag.core.errors import InputError
from superbag.core.plug_ins import METHOD_ENTRY_POINTS, advertised, load_object
from superbag.tasks import CLASSIFICATION, ORDINAL, REGRESSION, SURVIVAL, check_task

if TYPE_CHECKING:
    from superbag.estimators.model import BagModel

NO_VARIANT = "default"
PLUG_INS = "plug-ins"  # the group of the methods that are not ours
BOTH = ("paper", "calibrated")
ABLATION = ("paper", "normalised", "held-out", "logistic", "calibrated")


class Method(NamedTuple):
    """Classes are named, not imported, so that listing the methods loads no numerical code."""

    group: str
    module: str
    class_name: str
    variants: tuple[str, ...] = (NO_VARIANT,)
    fixed: Mapping[str, Any] = MappingProxyType({})

    def load(self) -> Any:
        if self.group == PLUG_INS:
            return load_object(f"{self.module}:{self.class_name}")
        return getattr(import_module(f"superbag.{self.module}"), self.class_name)

    @property
    def scales_itself(self) -> bool:
        return self.group in ("recommended", "specialists")

    @property
    def needs_torch(self) -> bool:
        """Whether fitting it needs the extra ``deep``."""
        return self.group != PLUG_INS and "networks" in self.module.split(".")

    @property
    def why_unavailable(self) -> str | None:
        """What keeps it from being fitted in this environment, if anything."""
        if self.needs_torch and find_spec("torch") is None:
            return "It needs torch: install superbag with its extra, 'superbag[deep]'."
        return None


METHODS = {
    "c2b": Method("family", "estimators.class_to_bag.c2b", "C2B", ABLATION),
    "isd-ls": Method("family", "estimators.class_to_bag.isd", "ISD", BOTH, {"p": 2}),
    "isd": Method("family", "estimators.class_to_bag.isd", "ISD", BOTH),
    "isd-cd": Method("family", "estimators.class_to_bag.isd", "ISD", BOTH, {"project": True}),
    "c2b-m": Method("family", "estimators.class_to_bag.m3i", "M3I", BOTH, {"learn": "metric"}),
    "c2b-sc": Method("family", "estimators.class_to_bag.m3i", "M3I", BOTH, {"learn": "weights"}),
    "m3i": Method("family", "estimators.class_to_bag.m3i", "M3I", BOTH),
    "dd": Method("rivals", "estimators.baselines.dd", "DiverseDensity"),
    "em-dd": Method("rivals", "estimators.baselines.em_dd", "EMDD"),
    "dd-svm": Method("rivals", "estimators.baselines.dd_svm", "DDSVM"),
    "mimlboost": Method("rivals", "estimators.baselines.mimlboost", "MIMLBoost"),
    "mimlsvm": Method("rivals", "estimators.baselines.mimlsvm", "MIMLSVM"),
    "mimlsvm+": Method("rivals", "estimators.baselines.mimlsvm_plus", "MIMLSVMPlus"),
    "migraph": Method("rivals", "estimators.baselines.migraph", "MiGraph"),
    "b2c": Method("rivals", "estimators.baselines.b2c", "B2C"),
    "b2c-m": Method("rivals", "estimators.baselines.b2c_m", "B2CM"),
    "dm": Method("rivals", "estimators.baselines.dm", "DM"),
    "mildml": Method("rivals", "estimators.baselines.mildml", "MildML"),
    "citation-knn": Method("rivals", "estimators.baselines.citation_knn", "CitationKNN"),
    "miles": Method("rivals", "estimators.baselines.miles", "MILES"),
    "mi-svm-instance": Method("rivals", "estimators.baselines.mi_svm_instance", "MISVMInstance"),
    "mi-svm-bag": Method("rivals", "estimators.baselines.mi_svm_bag", "MISVMBag"),
    "mi-net": Method("rivals", "estimators.networks.mi_net", "MiNet"),
    "attention": Method("rivals", "estimators.networks.attention", "GatedAttention"),
    "prior": Method("controls", "estimators.baselines.prior", "Prior"),
    "pooled-svm": Method("controls", "estimators.baselines.pooled_svm", "PooledSVM"),
    "pooled-trees": Method("controls", "estimators.baselines.pooled_trees", "PooledTrees"),
    "witness": Method("specialists", "estimators.witness.witness", "Witness"),
    "codebook": Method("specialists", "estimators.codebook.codebook", "Codebook"),
    "kernel-c2b": Method("recommended", "estimators.kernel.kernel_c2b", "KernelC2B"),
    "auto": Method("recommended", "estimators.kernel.auto", "Auto"),
}
# The methods that predict from weights, thresholds or frequencies alone.
WITHOUT_TRAINING_DATA = ("mi-net", "attention", "prior", "pooled-trees")
WITH_BOTH = ("auto", "codebook")  # the methods that learn from bags and covariates
# The methods that also regress: a module of superbag.estimators, and its class.
REGRESSORS = {
    "mi-net": ("regression.networks", "MiNetRegressor"),
    "attention": ("regression.networks", "GatedAttentionRegressor"),
    "prior": ("regression.prior", "PriorRegressor"),
    "pooled-svm": ("regression.pooled_svm", "PooledSVMRegressor"),
    "pooled-trees": ("regression.pooled_trees", "PooledTreesRegressor"),
    "codebook": ("regression.codebook", "CodebookRegressor"),
    "kernel-c2b": ("regression.kernel_c2b", "KernelC2BRegressor"),
    "auto": ("regression.auto", "AutoRegressor"),
}


class TaskMethods(NamedTuple):
    """A task's model class and estimators, each as a module of ``superbag.estimators`` and a class there."""

    model: tuple[str, str]
    estimators: Mapping[str, tuple[str, str]]


BY_TASK = {
    CLASSIFICATION: TaskMethods(("model", "BagModel"), {}),  # every method classifies, as METHODS has it
    REGRESSION: TaskMethods(("regression.model", "RegressionModel"), REGRESSORS),
    ORDINAL: TaskMethods(
        ("ordinal", "OrdinalModel"),
        {
            "prior": ("ordinal", "PriorOrdinal"),
            "codebook": ("ordinal", "CodebookOrdinal"),
            "auto": ("ordinal", "AutoOrdinal"),
        },
    ),
    SURVIVAL: TaskMethods(
        ("survival.model", "SurvivalModel"),
        {
            "attention": ("survival.networks", "GatedAttentionSurvival"),
            "prior": ("survival.prior", "PriorSurvival"),
            "codebook": ("survival.codebook", "CodebookSurvival"),
            "auto": ("survival.auto", "AutoSurvival"),
        },
    ),
}


def can_do(name: str, task: str) -> bool:
    """A plug-in is taken at its word."""
    return task == CLASSIFICATION or name in BY_TASK[task].estimators or name not in METHODS


def check_can_do(name: str, task: str) -> None:
    check_task(task)
    if not can_do(name, task):
        able = ", ".join(BY_TASK[task].estimators)
        limit = "only classifies" if name not in REGRESSORS else "only classifies and regresses"
        raise InputError(f"{name} {limit}. For the task {task}, choose from: {able}.")


def installed_methods() -> dict[str, str]:
    """The ``module:Class`` of each entry point. One cannot take the place of a method of ours."""
    return {name: target for name, target in advertised(METHOD_ENTRY_POINTS).items() if name not in METHODS}


def find_method(name: str, task: str = CLASSIFICATION) -> Method:
    """One of ours, an installed plug-in, or ``module:Class``."""
    check_can_do(name, task)
    if name in BY_TASK[task].estimators:
        module, class_name = BY_TASK[task].estimators[name]
        return Method(METHODS[name].group, f"estimators.{module}", class_name)
    if name in METHODS:
        return METHODS[name]
    installed = {} if ":" in name else installed_methods()
    module, colon, class_name = installed.get(name, name).partition(":")
    if not colon:
        raise InputError(
            f"There is no method {name!r}. Choose from: {', '.join([*METHODS, *installed])}. "
            "Name your own as module:Class."
        )
    return Method(PLUG_INS, module, class_name)


def make_method(
    name: str,
    *,
    scale: str | None = None,
    variant: str = "calibrated",
    blocks: Sequence[int] | None = None,
    task: str = CLASSIFICATION,
    **parameters: Any,
) -> BagModel:
    """A scaler and an estimator, as the pipelines use them, in the steps ``scaler`` and ``estimator``.

    Parameters
    ----------
    name : str
        A method name, such as "auto", "isd" or "migraph"; or a plug-in, such as "mine:Model".
    scale : {"standard", "minmax", "l2", "none"}, default="standard"
        "codebook", "kernel-c2b", "witness" and "auto" also take "auto", their default.
    variant : {"calibrated", "paper"}, default="calibrated"
        The seven class-to-bag methods have both. The other methods have one form, whichever is named.
    blocks : sequence of int, optional
        As for :class:`BagScaler`.
    task : {"classification", "regression", "ordinal", "survival"}, default="classification"
        "auto", "codebook", "kernel-c2b", "pooled-trees", "pooled-svm", "attention", "mi-net" and "prior"
        also regress. "auto", "codebook" and "prior" learn every task, and "attention" survival too.
    **parameters
        For the estimator, such as ``class_weight="balanced"``, or the order of grades as ``classes``.

    Examples
    --------
    >>> make_method("isd-ls", variant="paper", gamma=1.0)["estimator"]
    ISD(gamma=1.0, p=2, variant='paper')
    """
    from superbag.estimators.scaling import SCALES, BagScaler

    method = find_method(name, task)
    scales = ("auto", *SCALES) if method.scales_itself else SCALES
    scale = scales[0] if scale is None else scale
    if scale not in scales:
        raise InputError(f"{name} takes the scales {', '.join(scales)}; got {scale!r}.")
    estimator = make_estimator(name, variant, parameters, task)
    scaler = BagScaler(scale, blocks=blocks)
    if method.scales_itself:
        estimator.set_params(scale=scale, blocks=blocks)
        scaler = BagScaler("none")
    return _model_class(task)([("scaler", scaler), ("estimator", estimator)])


def as_model(model: Any) -> BagModel:
    """``model`` itself, or a pipeline's steps as one of ours, or a bare estimator as the only step."""
    from sklearn.pipeline import Pipeline

    from superbag.estimators.model import BagModel

    if isinstance(model, BagModel):
        return model
    steps = list(model.steps) if isinstance(model, Pipeline) else [("estimator", model)]
    estimator = steps[-1][1]
    wrapped = _model_class(BagModel(steps).task_name)(steps)
    wrapped.label_names_ = getattr(estimator, "_label_names", None)
    return wrapped


def _model_class(task: str) -> type[BagModel]:
    module, class_name = BY_TASK[task].model
    return getattr(import_module(f"superbag.estimators.{module}"), class_name)


def make_estimator(name: str, variant: str, parameters: Mapping[str, Any], task: str = CLASSIFICATION) -> Any:
    """The estimator of :func:`make_method`, without a scaler."""
    from superbag.estimators.third_party import build_third_party

    method = find_method(name, task)
    if variant not in (*method.variants, *BOTH):
        raise InputError(f"{name} has the variants {', '.join(method.variants)}; got {variant!r}.")
    if method.group == PLUG_INS:
        return build_third_party(name, method.load(), parameters, must_score=task == CLASSIFICATION)
    estimator = method.load()()
    if unknown := sorted(set(parameters) - set(known := estimator.get_params())):
        called = name if task == CLASSIFICATION else f"{name} for the task {task}"
        raise InputError(f"{called} has no parameter {unknown[0]!r}. It has: {', '.join(known) or 'none'}.")
    estimator.set_params(**{**method.fixed, **parameters})
    return estimator.set_params(variant=variant) if len(method.variants) > 1 else estimator
