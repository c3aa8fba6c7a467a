"""Kedro's project settings."""

import warnings

from superbag.pipelines.hooks import PlainErrors

# Remarks on Kedro's own code and on our naming, which a user can do nothing about.
warnings.filterwarnings("ignore", "register_new_resolver|One or more dataset names contain")
# joblib takes a worker that has loaded torch or a large set for a leak, and replaces it between two folds.
# Nothing is lost by that. A worker that dies raises an error.
warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")

HOOKS = (PlainErrors(),)
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
