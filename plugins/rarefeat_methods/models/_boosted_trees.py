"""Boosted trees as plain nested dicts, which can be pruned, shared and handed back to XGBoost.

A leaf is {"value"}. A split is {"input", "threshold", "zero_goes_left", "left", "right"}: a value under the threshold
goes left, except that a feature's 0 follows the flag. Either may have a "cover", its weight of training rows.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from ohdsi_rarefeat.core.matrices import row_blocks

if TYPE_CHECKING:  # XGBoost is slow to import, so only the functions that call it do
    from xgboost import Booster, DMatrix

Tree = dict[str, Any]

_NO_PARENT = 2**31 - 1
_TREES_PER_PASS = 50  # bounds the rows-by-trees array of leaves


def matrix(design: sparse.csr_array, **columns: np.ndarray) -> DMatrix:
    import xgboost

    return xgboost.DMatrix(design, nthread=1, **columns)


def margins(booster: Booster, design: sparse.csr_array) -> np.ndarray:
    """A block of rows at a time, since XGBoost copies what it is given."""
    blocks = (booster.predict(matrix(block), output_margin=True) for block in row_blocks(design))
    return np.concatenate([np.empty(0, dtype=np.float64), *blocks])


def nodes(tree: Tree, limit: float = np.inf) -> list[Tree]:
    """A tree's nodes, level by level, which is how its booster numbers them. It stops soon after `limit` of them."""
    found = [tree]
    for node in found:  # the list grows as children are found
        if "value" not in node and len(found) <= limit:
            found += [node["left"], node["right"]]
    return found


def leaves_by_tree(trees: Sequence[Tree], design: sparse.csr_array) -> Iterator[np.ndarray]:
    """For each tree in turn, every row's leaf, as a position in `nodes(tree)`."""
    rows = matrix(design)
    for start in range(0, len(trees), _TREES_PER_PASS):
        batch = trees[start : start + _TREES_PER_PASS]
        leaves = booster_of(batch, design.shape[1]).predict(rows, pred_leaf=True).reshape(-1, len(batch))
        yield from leaves.T.astype(np.intp, order="C")


def pruned_trees(
    booster: Booster, patterns: sparse.csr_array, persons: sparse.csr_array, min_persons: int
) -> list[Tree]:
    """The booster's trees without any leaf of fewer than `min_persons`. `persons` marks who has each pattern."""
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    rows = matrix(patterns)
    trees = []
    for start in range(0, len(stored), _TREES_PER_PASS):
        batch = stored[start : start + _TREES_PER_PASS]
        leaves = booster[start : start + len(batch)].predict(rows, pred_leaf=True).reshape(-1, len(batch))
        for arrays, leaf in zip(batch, leaves.T.astype(np.uint8, order="C"), strict=True):
            trees.append(_pruned(arrays, 0, _witnesses(leaf, persons, min_persons), min_persons)[0])
    return trees


def _witnesses(leaf: np.ndarray, persons: sparse.csr_array, enough: int) -> dict[int, set[int]]:
    """For each leaf, all of its persons, or at least `enough` of them."""
    order = np.argsort(leaf, kind="stable")
    ends = np.cumsum(np.bincount(leaf)).tolist()
    found: dict[int, set[int]] = {}
    for node, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        found[node] = set()
        for pattern in order[start:end]:
            found[node].update(persons.indices[persons.indptr[pattern] : persons.indptr[pattern + 1]][:enough].tolist())
            if len(found[node]) >= enough:
                break
    return found


def _pruned(arrays: dict[str, Any], node: int, witnesses: dict[int, set[int]], enough: int) -> tuple[Tree, set[int]]:
    """A split with one small side gives way to its other side. With two, they become one leaf."""
    value = arrays["split_conditions"][node]
    cover = max(arrays["sum_hessian"][node], 1e-12)
    if arrays["left_children"][node] < 0:
        return {"value": value, "cover": cover}, witnesses.get(node, set())
    sides = [_pruned(arrays, arrays[f"{side}_children"][node], witnesses, enough) for side in ("left", "right")]
    (left, on_left), (right, on_right) = sides
    if len(on_left) >= enough and len(on_right) >= enough:
        rule = {"input": arrays["split_indices"][node], "threshold": value}
        rule |= {"zero_goes_left": bool(arrays["default_left"][node]), "left": left, "right": right}
        return rule | {"cover": left["cover"] + right["cover"]}, on_left
    if len(on_left) >= enough or len(on_right) >= enough:
        return max(sides, key=lambda side: len(side[1]))
    mean = (left["value"] * left["cover"] + right["value"] * right["cover"]) / (left["cover"] + right["cover"])
    return {"value": mean, "cover": cover}, on_left | on_right


def shareable(tree: Tree, inputs: Sequence[int] | Mapping[int, int] | np.ndarray) -> Tree:
    """A copy without covers, in which input `i` is called `inputs[i]`."""
    if "value" in tree:
        return {"value": float(tree["value"])}
    rule = {"input": inputs[tree["input"]], "threshold": float(tree["threshold"])}
    sides = {side: shareable(tree[side], inputs) for side in ("left", "right")}
    return rule | {"zero_goes_left": bool(tree["zero_goes_left"])} | sides


def booster_of(trees: Sequence[Tree], n_inputs: int) -> Booster:
    """A booster whose margin is the sum of the trees. It runs on one CPU thread."""
    import xgboost

    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(len(trees) + 1)),
        "tree_info": [0] * len(trees),
        "trees": [_arrays(tree, n_inputs) | {"id": n} for n, tree in enumerate(trees)],
    }
    learner = {
        "attributes": {},
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {"base_score": "0", "num_class": "0", "num_feature": str(n_inputs), "num_target": "1"},
        "objective": {"name": "reg:squarederror", "reg_loss_param": {"scale_pos_weight": "1"}},
    }
    text = json.dumps({"learner": learner, "version": [3, 0, 0]}, allow_nan=False)
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(text, "utf-8"))


def _arrays(tree: Tree, n_inputs: int) -> dict[str, Any]:
    """One tree in XGBoost's JSON schema."""
    in_order = nodes(tree)
    parents = [_NO_PARENT]
    left = []
    for at, node in enumerate(in_order):
        left.append(-1 if "value" in node else len(parents))
        if "value" not in node:
            parents += [at, at]
    sizes = {"num_deleted": "0", "num_feature": str(n_inputs), "num_nodes": str(len(left)), "size_leaf_vector": "1"}
    return {
        "tree_param": sizes,
        "parents": parents,
        "left_children": left,
        "right_children": [child + (child > 0) for child in left],
        "split_indices": [node.get("input", 0) for node in in_order],
        "split_conditions": [float(node["value" if "value" in node else "threshold"]) for node in in_order],
        "default_left": [int(node.get("zero_goes_left", False)) for node in in_order],
        "sum_hessian": [float(node.get("cover", 0)) for node in in_order],
        "split_type": [0] * len(left),
        **{key: [0.0] * len(left) for key in ("base_weights", "loss_changes")},
        **{key: [] for key in ("categories", "categories_nodes", "categories_segments", "categories_sizes")},
    }
