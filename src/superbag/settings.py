"""Kedro's project settings."""

import warnings

from superbag.experiment.importing import collector_paused

with collector_paused():
    from superbag.pipelines.hooks import PlainErrors, RunHooks

# Remarks on Kedro's own code and on our naming, which a user can do nothing about.
warnings.filterwarnings("ignore", "register_new_resolver|One or more dataset names contain")

HOOKS = (RunHooks(), PlainErrors())
# Kedro-Viz draws the graph without its hooks, which write files and warn on every named pipeline.
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry", "kedro-viz")
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "merge_strategy": {"parameters": "soft"},
}
