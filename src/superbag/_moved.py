"""Import paths of earlier releases, which keep working."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# From an old module to its home, or to the homes of its parts. A package that is gone has none.
MOVED: dict[str, str | tuple[str, ...]] = {
    "bag_data": "core.bag_data",
    "bags": "core.bags",
    "baselines": (),
    "baselines.b2c": "estimators.baselines.b2c",
    "baselines.b2c_m": "estimators.baselines.b2c_m",
    "baselines.citation": "estimators.baselines.citation",
    "baselines.citation_knn": "estimators.baselines.citation_knn",
    "baselines.class_neighbours": "estimators.baselines.class_neighbours",
    "baselines.dd": "estimators.baselines.dd",
    "baselines.dd_svm": "estimators.baselines.dd_svm",
    "baselines.density": "estimators.baselines.density",
    "baselines.dm": "estimators.baselines.dm",
    "baselines.em_dd": "estimators.baselines.em_dd",
    "baselines.geometry": "distances.geometry",
    "baselines.kernel_classifier": "estimators.baselines.kernel_classifier",
    "baselines.landmark_ridge": "solvers.landmark_ridge",
    "baselines.migraph": "estimators.baselines.migraph",
    "baselines.mildml": "estimators.baselines.mildml",
    "baselines.mimlboost": "estimators.baselines.mimlboost",
    "baselines.mimlsvm": "estimators.baselines.mimlsvm",
    "baselines.mimlsvm_plus": "estimators.baselines.mimlsvm_plus",
    "baselines.pooled_svm": "estimators.baselines.pooled_svm",
    "baselines.pooled_trees": "estimators.baselines.pooled_trees",
    "baselines.prior": "estimators.baselines.prior",
    "baselines.projected_citation": "estimators.baselines.projected_citation",
    "baselines.set_kernel": "estimators.baselines.set_kernel",
    "baselines.svm": "solvers.svm",
    "baselines.tuning": "estimators.baselines.tuning",
    "blas_kernel": "distances.blas_kernel",
    "checks": "experiment.checks",
    "commands": (),
    "commands.experiments": "cli.experiments",
    "commands.explanations": "assessment.explanation",
    "commands.models": "cli.models",
    "commands.options": "cli.options",
    "commands.terminal": "cli.terminal",
    "errors": "core.errors",
    "experiment.report.measures": ("experiment.measures", "experiment.report.titles"),
    "features.folder_labels": "readers.folders.folder_labels",
    "features.folders": "readers.folders.contents",
    "features.media": "readers.folders.media",
    "features.voc_folder": "readers.folders.voc_folder",
    "fused_kernel": "distances.fused_kernel",
    "gate": "core.gate",
    "inspection": "readers.inspection",
    "io": (),
    "io.arff": "readers.formats.arff",
    "io.arff_syntax": "readers.formats.arff_syntax",
    "io.arrays": "readers.formats.arrays",
    "io.bag_files": "readers.folders.bag_files",
    "io.bag_folders": "readers.folders.bag_folders",
    "io.bag_labels": "readers.bag_labels",
    "io.c45": "readers.formats.c45",
    "io.columns": "readers.tables.columns",
    "io.delimited": "readers.tables.delimited",
    "io.files": "core.files",
    "io.frames": "readers.tables.frames",
    "io.grouping": "readers.grouping",
    "io.headers": "readers.tables.headers",
    "io.imputation": "readers.imputation",
    "io.label_files": "readers.label_files",
    "io.limits": "core.limits",
    "io.long_tables": "readers.tables.long_tables",
    "io.mat": "readers.formats.mat",
    "io.model_file": "persistence.model_file",
    "io.model_state": "persistence.model_state",
    "io.npz": "readers.formats.npz",
    "io.numbers": "readers.tables.numbers",
    "io.options": "readers.options",
    "io.table": "readers.tables.table",
    "io.table_sources": "readers.tables.sources",
    "io.tables": "readers.tables.reader",
    "io.workbooks": "readers.tables.workbooks",
    "io.writing": "core.writing",
    "labels": ("core.labels", "core.groups"),
    "methods": (),
    "methods.auto": "estimators.kernel.auto",
    "methods.base": "estimators.base",
    "methods.blending": "estimators.kernel.blending",
    "methods.c2b": "estimators.class_to_bag.c2b",
    "methods.class_distance": "estimators.class_to_bag.class_distance",
    "methods.convex": "solvers.convex",
    "methods.decision": "estimators.class_to_bag.decision",
    "methods.explanation": "estimators.explanation",
    "methods.family": "estimators.class_to_bag.family",
    "methods.forest": "solvers.forest",
    "methods.interior_point": "solvers.interior_point",
    "methods.isd": "estimators.class_to_bag.isd",
    "methods.kernel_c2b": "estimators.kernel.kernel_c2b",
    "methods.kernel_search": "estimators.kernel.kernel_search",
    "methods.lbfgs": "solvers.lbfgs",
    "methods.m3i": "estimators.class_to_bag.m3i",
    "methods.margin_metric": "solvers.margin_metric",
    "methods.margin_stages": ("estimators.class_to_bag.metric_stage", "estimators.class_to_bag.weight_stage"),
    "methods.margin_weights": "solvers.margin_weights",
    "methods.moments": "solvers.moments",
    "methods.regression": "solvers.robust_regression",
    "methods.ridge": "solvers.ridge",
    "methods.similarities": "estimators.kernel.similarities",
    "methods.stages": "estimators.class_to_bag.stages",
    "methods.triplets": "solvers.triplets",
    "methods.views": "estimators.kernel.views",
    "model": "estimators.model",
    "names": "estimators.registry",
    "parameters": "core.parameters",
    "pipelines.serving": "tracking.serving",
    "pipelines.serving_model": "tracking.serving_model",
    "pipelines.tracking": "tracking.runs",
    "pipelines.ui": "tracking.ui",
    "pooling": "core.pooling",
    "prototypes": "estimators.prototypes",
    "reading": "readers.reading",
    "resources": "core.resources",
    "scaling": "estimators.scaling",
    "super_bags": "estimators.super_bags",
}


class MovedModules:
    """An import hook that answers for the old names."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, old = name.partition(".")
        if package != "superbag" or old not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=MOVED[old] == ())  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes the empty module."""

    def exec_module(self, module: ModuleType) -> None:
        homes = MOVED[module.__name__.removeprefix("superbag.")]
        if isinstance(homes, str):
            # The very same module, so that a change made under either name shows under both.
            sys.modules[module.__name__] = import_module(f"superbag.{homes}")
            return
        for home in homes:
            members = vars(import_module(f"superbag.{home}"))
            vars(module).update({name: value for name, value in members.items() if not name.startswith("__")})


def install() -> None:
    # First, or a folder that an upgrade left behind, holding only caches, would pass for a package.
    sys.meta_path.insert(0, MovedModules())
