"""Folds in, predictions out."""

from kedro.pipeline import Node, Pipeline

from superbag.estimators.registry import METHODS
from superbag.pipelines.namespace import LAYERS, Namespace, bound, method_word, params, tracking_entry
from superbag.pipelines.training.nodes import gather_predictions, train, train_plug_ins

PLUG_INS_WORD = "plug_ins"
# From the word in a node's name to its method and variant.
OUR_METHODS = {
    method_word(method, variant): (method, variant)
    for method, entry in METHODS.items()
    for variant in entry.variants
}


def create_pipeline(namespace: Namespace) -> Pipeline:
    """Every method has a node, since parameters cannot add one; those not selected return ``NOTHING``."""
    stage = namespace.stage("training")
    inputs = {
        "data": namespace.entry("bags"),
        "super_bags": namespace.entry("super_bags"),
        "tracker": tracking_entry(namespace.pipeline),
        **params("seed", "n_jobs", "cluster", "time_budget", "resume"),
        **LAYERS,
    }
    functions = {word: bound(train, namespace, *pair) for word, pair in OUR_METHODS.items()}
    functions[PLUG_INS_WORD] = bound(train_plug_ins, namespace)
    nodes = [
        Node(function, inputs, namespace.entry(f"{word}_predictions"), name=f"train_{word}", **stage)
        for word, function in functions.items()
    ]
    trained = [node.outputs[0] for node in nodes]
    gather = Node(
        bound(gather_predictions, namespace),
        ["params:only", *trained],
        namespace.entry("predictions"),
        name="gather_predictions",
        **stage,
    )
    return Pipeline([*nodes, gather])
