"""Kubernetes objects, read into the domain's values."""

import math
import re
from datetime import datetime
from decimal import Decimal
from typing import Any

from poolkeeper.domain.inventory.workloads import Budget, DaemonSet, KubeNode, Needs, Owner, Pod, Toleration
from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.selectors import LabelRequirement, Selector
from poolkeeper.kube.marks import ENDING, NO_DELETE, marks_of

_UNITS: dict[str, Decimal] = {
    **{
        unit: Decimal(1000) ** power for power, unit in enumerate(("n", "u", "m", "", "k", "M", "G", "T", "P", "E"), -3)
    },
    **{unit: Decimal(1024) ** power for power, unit in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi", "Ei"), 1)},
}
_RESOURCES = (("cpu", Decimal("0.001")), ("memory", _UNITS["Mi"]), ("nvidia.com/gpu", Decimal(1)))
_STILL_STARTING = ("node.kubernetes.io/not-ready", "node.cloudprovider.kubernetes.io/uninitialized")
_DO_NOT_DISRUPT = {
    ("karpenter.sh/do-not-disrupt", "true"),
    ("karpenter.sh/do-not-evict", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
}


def read_node(node: Any) -> KubeNode:
    spec, status = node.get("spec", {}), node.get("status", {})
    taints = tuple(Taint(key=t["key"], value=t.get("value", ""), effect=t["effect"]) for t in spec.get("taints", []))
    return KubeNode(
        name=node["metadata"]["name"],
        provider_id=spec.get("providerID", ""),
        ready=_condition(node, "Ready").get("status") == "True" and not any(t.key in _STILL_STARTING for t in taints),
        cordoned=spec.get("unschedulable", False),
        labels=node["metadata"].get("labels", {}),
        taints=taints,
        allocatable=Needs(*_amounts(status.get("allocatable", {}))),
        has_volumes=bool(status.get("volumesAttached")),
        marks=marks_of(node),
        ending=any(taint.key == ENDING for taint in taints),
        kept=NO_DELETE in node["metadata"].get("annotations", {}),
    )


def read_pod(pod: Any) -> Pod:
    meta, spec = pod["metadata"], pod["spec"]
    annotations, volumes, ready = meta.get("annotations", {}), spec.get("volumes", []), _condition(pod, "Ready")
    owner = next((o for o in meta.get("ownerReferences", []) if o.get("controller")), None)
    is_ready = ready.get("status") == "True"
    return Pod(
        namespace=meta["namespace"],
        name=meta["name"],
        uid=meta["uid"],
        node=spec.get("nodeName"),
        labels=meta.get("labels", {}),
        owner=Owner(owner["kind"], owner["name"], owner["uid"]) if owner else None,
        needs=_needs(spec),
        created_at=_time(meta["creationTimestamp"]),
        ready_since=_time(ready.get("lastTransitionTime") or meta["creationTimestamp"]) if is_ready else None,
        trouble="" if is_ready else _trouble(pod),
        has_crashed=any(c.get("restartCount") for c in pod.get("status", {}).get("containerStatuses", [])),
        finished=pod.get("status", {}).get("phase") in ("Succeeded", "Failed"),
        gone_by=_time(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
        mirror="kubernetes.io/config.mirror" in annotations,
        do_not_disrupt=not _DO_NOT_DISRUPT.isdisjoint(annotations.items()),
        has_empty_dir=any("emptyDir" in volume for volume in volumes),
        has_claims=any("persistentVolumeClaim" in volume or "ephemeral" in volume for volume in volumes),
        gated=bool(spec.get("schedulingGates")),
    )


def read_budget(budget: Any) -> Budget:
    selector, status = budget["spec"].get("selector"), budget.get("status", {})
    return Budget(
        namespace=budget["metadata"]["namespace"],
        name=budget["metadata"]["name"],
        selector=None if selector is None else _equal(selector.get("matchLabels", {})) + _expressions(selector),
        allowed=status.get("disruptionsAllowed", 0),
        healthy=status.get("currentHealthy", 0),
        required=status.get("desiredHealthy", 0),
        expected=status.get("expectedPods", 0),
    )


def read_daemon_set(daemon_set: Any) -> DaemonSet:
    meta, status = daemon_set["metadata"], daemon_set.get("status", {})
    return DaemonSet(
        name=f"{meta['namespace']}/{meta['name']}",
        uid=meta["uid"],
        needs=_needs(daemon_set["spec"]["template"]["spec"]),
        broken_everywhere=status.get("desiredNumberScheduled", 0) > 0 and not status.get("numberReady"),
    )


def _time(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def _condition(thing: Any, kind: str) -> Any:
    return next((c for c in thing.get("status", {}).get("conditions", []) if c["type"] == kind), {})


def _trouble(pod: Any) -> str:
    if (scheduled := _condition(pod, "PodScheduled")).get("status") == "False":
        return str(scheduled.get("message", "it cannot be scheduled"))[:300]
    status = pod.get("status", {})
    for container in status.get("initContainerStatuses", []) + status.get("containerStatuses", []):
        if waiting := container.get("state", {}).get("waiting"):
            return f"{waiting.get('reason', 'waiting')}, {container.get('restartCount', 0)} restarts"
    return "it is not Ready"


def _amounts(resources: Any) -> tuple[int, int, int]:
    cpu, memory, gpus = (math.ceil(_quantity(resources.get(name, "0")) / unit) for name, unit in _RESOURCES)
    return cpu, memory, gpus


def _quantity(text: str) -> Decimal:
    number = re.sub("[a-zA-Z]+$", "", text)
    return Decimal(number) * _UNITS[text[len(number) :]]


def _equal(labels: dict[str, str]) -> Selector:
    return tuple(LabelRequirement(key, "In", (value,)) for key, value in labels.items())


def _expressions(term: Any) -> Selector:
    return tuple(
        LabelRequirement(e["key"], e["operator"], tuple(e.get("values", []))) for e in term.get("matchExpressions", [])
    )


def _node_term(term: Any) -> Selector:
    # The only field that a term can match is the node's name, which its hostname label repeats.
    by_name = (
        LabelRequirement("kubernetes.io/hostname", f["operator"], tuple(f["values"]))
        for f in term.get("matchFields", [])
    )
    return _expressions(term) + tuple(by_name)


def _requests(spec: Any) -> list[int]:
    """As the scheduler counts: sidecars run beside the containers, and other init containers before them."""

    def asked(holder: Any) -> tuple[int, int, int]:
        return _amounts(holder.get("resources", {}).get("requests", {}))

    sidecars = peak = [0, 0, 0]
    for container in spec.get("initContainers", []):
        at_once = [a + b for a, b in zip(sidecars, asked(container), strict=True)]
        peak = list(map(max, peak, at_once))
        if container.get("restartPolicy") == "Always":
            sidecars = at_once
    running = map(sum, zip(sidecars, *map(asked, spec["containers"]), strict=True))
    parts = zip(asked(spec), running, peak, _amounts(spec.get("overhead", {})), strict=True)
    return [(whole or max(run, init)) + overhead for whole, run, init, overhead in parts]


def _needs(spec: Any) -> Needs:
    required = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
    )
    always = _equal(spec.get("nodeSelector", {}))
    cpu, memory, gpus = _requests(spec)
    return Needs(
        millicpu=cpu,
        memory_mib=memory,
        gpus=gpus,
        node_selectors=tuple(always + _node_term(term) for term in required.get("nodeSelectorTerms", [{}])),
        tolerations=tuple(
            Toleration(
                t.get("key", ""), None if t.get("operator") == "Exists" else t.get("value", ""), t.get("effect", "")
            )
            for t in spec.get("tolerations", [])
        ),
    )
