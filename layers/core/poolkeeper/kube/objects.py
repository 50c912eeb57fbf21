"""Kubernetes objects, read into the domain's values."""

import math
import re
from datetime import datetime
from typing import Any

from poolkeeper.domain.inventory.needs import ZONE_LABEL
from poolkeeper.domain.inventory.workloads import (
    SUCCESSOR_FIRST,
    BoundVolume,
    Budget,
    Condition,
    DaemonSet,
    KubeNode,
    Owner,
    Pod,
    Quota,
)
from poolkeeper.domain.pool.spec import Taint
from poolkeeper.domain.selectors import LabelRequirement
from poolkeeper.kube.detaching import HASH, detachment_of
from poolkeeper.kube.marks import ENDING, kept_by, marks_of
from poolkeeper.kube.needs import read_needs, read_node_terms, read_resources, read_selector

# The beginnings of the keys of taints that a node has until something has set it up.
_STILL_STARTING = (
    *("node.kubernetes.io/not-ready", "node.cloudprovider.kubernetes.io/uninitialized"),
    *("karpenter.sh/unregistered", "readiness.k8s.io/"),
)
_DURATION_PART = r"([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h)"
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}


def read_node(node: Any) -> KubeNode:
    spec, status = node.get("spec", {}), node.get("status", {})
    taints = tuple(Taint(key=t["key"], value=t.get("value", ""), effect=t["effect"]) for t in spec.get("taints", []))
    starting = any(t.key.startswith(_STILL_STARTING) and t.effect != "PreferNoSchedule" for t in taints)
    created = node["metadata"]["creationTimestamp"]
    return KubeNode(
        name=node["metadata"]["name"],
        provider_id=spec.get("providerID", ""),
        ready=_condition(node, "Ready").get("status") == "True" and not starting,
        cordoned=spec.get("unschedulable", False),
        labels=node["metadata"].get("labels", {}),
        taints=taints,
        allocatable=read_resources(status.get("allocatable", {})),
        created_at=_time(created),
        marks=marks_of(node),
        ending=any(taint.key == ENDING for taint in taints),
        kept_by=kept_by(node),
        kubelet_version=status.get("nodeInfo", {}).get("kubeletVersion", ""),
        conditions={
            one["type"]: Condition(
                one["status"], _time(one.get("lastTransitionTime") or created), one.get("reason", "")
            )
            for one in status.get("conditions", [])
        },
        finalizers=tuple(node["metadata"].get("finalizers", [])),
    )


def read_pod(pod: Any) -> Pod:
    meta, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
    namespace, annotations, volumes = meta["namespace"], meta.get("annotations", {}), spec.get("volumes", [])
    ready, scheduled, created = _condition(pod, "Ready"), _condition(pod, "PodScheduled"), meta["creationTimestamp"]
    is_ready, changed_at = ready.get("status") == "True", _time(ready.get("lastTransitionTime") or created)
    bound_at, detachment = _time(scheduled.get("lastTransitionTime") or created), detachment_of(meta)
    labels = meta.get("labels", {}) | ({HASH: detachment.template_hash} if detachment else {})
    claims = (volume["persistentVolumeClaim"]["claimName"] for volume in volumes if "persistentVolumeClaim" in volume)
    owner, protected_until = detachment.replica_set if detachment else controller_of(meta), _protected_until(pod)
    unsafe_to_evict = annotations.get("cluster-autoscaler.kubernetes.io/safe-to-evict") == "false"
    # That annotation is for an autoscaler's scale-down. To wait for a pod that never finishes would block every roll.
    can_finish = not owner or owner.kind == "Job" or spec.get("restartPolicy", "Always") != "Always"
    return Pod(
        namespace=namespace,
        name=meta["name"],
        uid=meta["uid"],
        node=spec.get("nodeName"),
        labels=labels,
        owner=owner,
        needs=read_needs(spec, namespace, labels),
        created_at=_time(created),
        bound_at=bound_at,
        ready_since=changed_at if is_ready else None,
        unready_since=max(changed_at, bound_at),
        trouble="" if is_ready else _trouble(pod),
        unschedulable=scheduled.get("reason") == "Unschedulable" and not spec.get("nodeName"),
        has_crashed=any(c.get("restartCount") for c in status.get("containerStatuses", [])),
        finished=status.get("phase") in ("Succeeded", "Failed"),
        gone_by=_time(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
        grace_seconds=meta.get("deletionGracePeriodSeconds", spec.get("terminationGracePeriodSeconds", 30)),
        mirror="kubernetes.io/config.mirror" in annotations,
        protected_until=math.inf if unsafe_to_evict and can_finish else protected_until,
        unsafe_to_evict=unsafe_to_evict,
        successor_first={"true": True, "false": False}.get(annotations.get(SUCCESSOR_FIRST, "").lower()),
        detachment=detachment,
        index_failures=int(annotations.get("batch.kubernetes.io/job-index-failure-count", 0)),
        has_empty_dir=any("emptyDir" in volume for volume in volumes),
        has_host_path=any("hostPath" in volume for volume in volumes),
        claims=tuple(f"{namespace}/{claim}" for claim in claims),
        scratch_claims=tuple(f"{namespace}/{meta['name']}-{v['name']}" for v in volumes if "ephemeral" in v),
        gated=bool(spec.get("schedulingGates")),
    )


def _protected_until(pod: Any) -> float | None:
    """Karpenter's annotation is "true", or a duration that counts from the pod's start."""
    annotations, started = pod["metadata"].get("annotations", {}), pod.get("status", {}).get("startTime")
    value = annotations.get("karpenter.sh/do-not-disrupt", "")
    if "true" in (value, annotations.get("karpenter.sh/do-not-evict")):
        return math.inf
    if not re.fullmatch(rf"\+?({_DURATION_PART})+", value[:100]):
        return None
    seconds = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in re.findall(_DURATION_PART, value[:100]))
    return _time(started) + seconds if started else math.inf


def controller_of(metadata: Any) -> Owner | None:
    owners = (owner for owner in metadata.get("ownerReferences", []) if owner.get("controller"))
    return next((Owner(owner["kind"], owner["name"], owner["uid"]) for owner in owners), None)


def read_volume(volume: Any) -> BoundVolume | None:
    spec = volume["spec"]
    if volume.get("status", {}).get("phase") != "Bound":
        return None
    # Volumes from before the CSI drivers name their zone in a label.
    zones = volume["metadata"].get("labels", {}).get(ZONE_LABEL)
    in_zone = (LabelRequirement(ZONE_LABEL, "In", tuple(zones.split("__"))),) if zones else ()
    return BoundVolume(
        name=volume["metadata"]["name"],
        claim=f"{spec['claimRef']['namespace']}/{spec['claimRef']['name']}",
        node_selectors=tuple(in_zone + term for term in read_node_terms(spec.get("nodeAffinity", {}).get("required"))),
        driver="ebs.csi.aws.com" if "awsElasticBlockStore" in spec else spec.get("csi", {}).get("driver", ""),
        on_disk="local" in spec or "hostPath" in spec,
        single_writer={"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(spec["accessModes"]),
    )


def read_quota(quota: Any) -> Quota:
    hard, used = (read_resources(quota.get("status", {}).get(part, {})) for part in ("hard", "used"))
    return Quota(quota["metadata"]["name"], {name: most - used.get(name, 0) for name, most in hard.items()})


def read_budget(budget: Any) -> Budget:
    selector, status = budget["spec"].get("selector"), budget.get("status", {})
    return Budget(
        namespace=budget["metadata"]["namespace"],
        name=budget["metadata"]["name"],
        selector=None if selector is None else read_selector(selector),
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
        needs=read_needs(daemon_set["spec"]["template"]["spec"], meta["namespace"], {}),
        placed=status.get("currentNumberScheduled", 0),
        ready=status.get("numberReady", 0),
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
