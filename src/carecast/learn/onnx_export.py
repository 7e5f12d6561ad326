"""Write a forest as an ONNX model, with the tree operator that ONNX Runtime has had longest on phones."""

import json
from typing import Any

import numpy as np

from carecast.errors import InputError, MissingExtraError
from carecast.files import FilePath, replacing
from carecast.learn.signature import LEAST_SHARE, Signature
from carecast.learn.trees import MISSING_LEFT, MISSING_RIGHT, Trees

_MAX_NODES = 20_000_000
"""An ONNX file cannot pass 2 GB."""

# Each link as ONNX operators: (operator, inputs, output). The last one's output is the model's.
_LINKS: dict[str, list[tuple[str, list[str], str]]] = {
    "identity": [("Identity", ["sums"], "")],
    "exp": [("Exp", ["sums"], "")],
    "signed-square": [("Abs", ["sums"], "size"), ("Mul", ["sums", "size"], "")],
    "sigmoid": [("Sigmoid", ["sums"], "")],
    "softplus": [("Softplus", ["sums"], "")],
    "softmax": [("Softmax", ["sums"], "")],
    "simplex": [
        ("Max", ["sums", "least"], "shares"),
        ("ReduceSum", ["shares", "across"], "total"),
        ("Div", ["shares", "total"], ""),
    ],
}


def write_onnx(trees: Trees, signature: Signature, path: FilePath, notes: dict[str, Any]) -> None:
    """The input `X` is float32, or float64 for a LightGBM model. `notes` join the metadata, as JSON."""
    try:
        from onnx import TensorProto, helper, numpy_helper
    except ImportError:
        raise MissingExtraError("Exporting to ONNX", "onnx") from None
    if trees.rules.max(initial=0) > MISSING_RIGHT or signature.categories:
        raise InputError(
            "Categorical splits and zero_as_missing cannot be exported to ONNX. Train without them."
        )
    if len(trees.features) * trees.values.shape[1] > _MAX_NODES:
        raise InputError("This forest is too large for an ONNX file. Make a compact forest from it.")

    values = trees.values / signature.divisor
    thresholds = _by_node(trees, trees.thresholds)
    if trees.single_precision:
        numbers = {"nodes_values": thresholds.tolist(), "target_weights": values.ravel().tolist()}
    else:
        numbers = {
            "nodes_values_as_tensor": numpy_helper.from_array(thresholds),
            "target_weights_as_tensor": numpy_helper.from_array(values.ravel()),
        }
    steps = list(_LINKS[signature.link])
    width, result = signature.n_outputs, "prediction" if signature.classes is None else "probabilities"
    if width < len(signature.classes or ()):
        steps[-1] = (*steps[-1][:2], "second")
        steps += [("Sub", ["one", "second"], "first"), ("Concat", ["first", "second"], "")]
        width = 2
    ensemble: dict[str, Any] = _structure(trees) | numbers | {"n_targets": signature.n_outputs}
    nodes = [helper.make_node("TreeEnsembleRegressor", ["X"], ["sums"], domain="ai.onnx.ml", **ensemble)]
    for operator, given, made in steps:
        axis: dict[str, Any] = {"axis": 1} if operator == "Concat" else {}
        nodes.append(helper.make_node(operator, given, [made or result], **axis))
    constants = {"least": np.float32(LEAST_SHARE), "across": np.array([1], np.int64), "one": np.float32(1)}
    precision = TensorProto.FLOAT if trees.single_precision else TensorProto.DOUBLE
    graph = helper.make_graph(
        nodes,
        "forest",
        [helper.make_tensor_value_info("X", precision, ["rows", signature.n_features])],
        [helper.make_tensor_value_info(result, TensorProto.FLOAT, ["rows", width])],
        [
            numpy_helper.from_array(np.asarray(value), name)
            for name, value in constants.items()
            if any(name in given for _, given, _ in steps)
        ],
    )
    opsets = [helper.make_opsetid("", 15), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, producer_name="carecast", opset_imports=opsets, ir_version=8)
    notes = {"feature_names": signature.feature_names, "classes": signature.classes} | notes
    helper.set_model_props(
        model, {key: json.dumps(value) for key, value in notes.items() if value is not None}
    )
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _structure(trees: Trees) -> dict[str, list[Any]]:
    is_split, width = trees.features >= 0, trees.values.shape[1]
    tree_of = np.repeat(np.arange(len(trees)), trees.sizes)
    numbers = np.arange(len(is_split)) - trees.roots[tree_of]
    left = trees.left_children() - trees.roots[tree_of[is_split]]
    arrays = {
        "nodes_treeids": tree_of,
        "nodes_nodeids": numbers,
        "nodes_featureids": np.maximum(trees.features, 0),
        "nodes_modes": np.where(is_split, "BRANCH_LEQ", "LEAF"),
        "nodes_truenodeids": _by_node(trees, left),
        "nodes_falsenodeids": _by_node(trees, left + 1),
        "nodes_missing_value_tracks_true": _by_node(trees, (trees.rules == MISSING_LEFT).astype(int)),
        "target_treeids": np.repeat(tree_of[~is_split], width),
        "target_nodeids": np.repeat(numbers[~is_split], width),
        "target_ids": (trees.outputs[tree_of[~is_split], None] + np.arange(width)).ravel(),
    }
    return {name: array.tolist() for name, array in arrays.items()}


def _by_node(trees: Trees, by_split: np.ndarray) -> np.ndarray:
    spread = np.zeros(len(trees.features), by_split.dtype)
    spread[trees.features >= 0] = by_split
    return spread
