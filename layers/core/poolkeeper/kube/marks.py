"""Our temporary changes to a node.

One annotation records them in the same write that makes them, so no crash can leave a change without its undo. It
also tells what we made from what was there already: someone else's cordon is theirs to lift.
"""

import json
from dataclasses import asdict, fields
from typing import Any

from poolkeeper.domain.inventory.workloads import Marks

RECORD = "poolkeeper.io/marks"
TAINT = {"key": "poolkeeper.io/outdated", "effect": "PreferNoSchedule"}
# Taints that outlast an operation: the built-in autoscaler's, with the time, and that of a node which AWS is ending.
IDLE = "poolkeeper.io/idle"
ENDING = "poolkeeper.io/ending"
FINALIZER = "poolkeeper.io/stuck-pods"
OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}
FORCE_REMOVAL = ("poolkeeper.io/force-removal", "atlassian.com/escalator-force")
NO_DELETE = "poolkeeper.io/no-delete"
NO_SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
NO_LOAD_BALANCER = "node.kubernetes.io/exclude-from-external-load-balancers"


def marks_of(node: Any) -> Marks:
    record = _record(node)
    marks = {field.name: field.name in record for field in fields(Marks)}
    marks["cordon"] &= node.get("spec", {}).get("unschedulable", False)  # lifted by hand: it is made again
    return Marks(**marks)


def kept_by(node: Any) -> str | None:
    annotations = node["metadata"].get("annotations", {})
    if NO_DELETE in annotations:
        return NO_DELETE
    is_ours = _record(node).get("no_scale_down")
    return NO_SCALE_DOWN if annotations.get(NO_SCALE_DOWN) == "true" and not is_ours else None


def patch_for(node: Any, wanted: Marks) -> dict[str, Any]:
    meta, spec, old = node["metadata"], node.get("spec", {}), _record(node)
    present = {
        "cordon": spec.get("unschedulable", False),
        "steer_away": False,
        "no_scale_down": meta.get("annotations", {}).get(NO_SCALE_DOWN) == "true",
        "no_load_balancer": NO_LOAD_BALANCER in meta.get("labels", {}),
    }
    # True where the change is ours to undo.
    record = {name: old.get(name) or not present[name] for name, on in asdict(wanted).items() if on}

    def value(name: str, key: str, setting: object) -> dict[str, object]:
        return {key: setting} if record.get(name) else {key: None} if old.get(name) else {}

    taints = [taint for taint in spec.get("taints", []) if taint["key"] != TAINT["key"]]
    return {
        "metadata": {
            # A patch replaces the list of taints whole, so it must be the list that we read.
            "resourceVersion": meta["resourceVersion"],
            "annotations": {
                RECORD: json.dumps(record) if record else None,
                **value("no_scale_down", NO_SCALE_DOWN, "true"),
            },
            "labels": value("no_load_balancer", NO_LOAD_BALANCER, "true"),
        },
        "spec": {"taints": [*taints, TAINT] if wanted.steer_away else taints, **value("cordon", "unschedulable", True)},
    }


def taint_patch(node: Any, key: str, value: str | None) -> dict[str, Any]:
    """Without a value, it lifts the taint."""
    taints = [taint for taint in node.get("spec", {}).get("taints", []) if taint["key"] != key]
    taints += [] if value is None else [{"key": key, "value": value, "effect": "NoSchedule"}]
    return {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}


def finalizer_patch(node: Any, kept: bool) -> dict[str, Any]:
    """Kubernetes takes no new finalizer on a node that is being deleted."""
    meta = node["metadata"]
    others = [name for name in meta.get("finalizers", []) if name != FINALIZER]
    if kept and ("deletionTimestamp" in meta or FINALIZER in meta.get("finalizers", [])):
        return {}
    return {"metadata": {"resourceVersion": meta["resourceVersion"], "finalizers": others + [FINALIZER] * kept}}


def out_of_service_patch(node: Any) -> dict[str, Any]:
    taints = node.get("spec", {}).get("taints", [])
    if any(taint["key"] == OUT_OF_SERVICE["key"] for taint in taints):
        return {}
    return {
        "metadata": {"resourceVersion": node["metadata"]["resourceVersion"]},
        "spec": {"taints": [*taints, OUT_OF_SERVICE]},
    }


def ending_patch(node: Any, cause: str | None, cordon: bool) -> dict[str, Any]:
    patch = taint_patch(node, ENDING, cause)
    patch["metadata"]["labels"] = {NO_LOAD_BALANCER: "true" if cause else None}
    patch["spec"] |= {"unschedulable": True} if cordon else {}
    return patch


def _record(node: Any) -> dict[str, bool]:
    try:
        return dict(json.loads(node["metadata"].get("annotations", {}).get(RECORD, "{}")))
    except (ValueError, TypeError):
        return {}
