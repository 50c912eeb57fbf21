"""Following a pod's owners up to the workload that keeps it running."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from poolkeeper.domain.inventory.workloads import JobLimits, Owner, Workload
from poolkeeper.kube.api import KubeApi
from poolkeeper.kube.needs import read_selector
from poolkeeper.kube.objects import controller_of

_GROUPS = {"ReplicaSet": "apps", "Deployment": "apps", "StatefulSet": "apps", "Job": "batch"}
# The codes with which a container ends at SIGKILL and at SIGTERM.
_EXIT_CODES_OF_AN_EVICTION = {137, 143}


def read_workload(api: KubeApi, namespace: str, owner: Owner) -> Workload:
    if not (found := _get(api, namespace, owner)):
        return Workload(namespace, owner, owner, understood=False)
    spec, above = found["spec"], controller_of(found["metadata"])
    if owner.kind == "ReplicaSet" and above and above.kind == "Deployment":
        return read_workload(api, namespace, above)
    conditions = found.get("status", {}).get("conditions", [])
    failures = [c for c in conditions if (c["type"], c.get("reason")) == ("ReplicaFailure", "FailedCreate")]
    workload = Workload(
        namespace=namespace,
        controller=owner,
        top_owner=above or owner,
        selector=read_selector(spec["selector"]) if "selector" in spec else None,
        replicas=spec.get("replicas"),
        min_ready_seconds=spec.get("minReadySeconds", 0),
        cannot_create_pods=bool(failures),
        pods_are_refused=any("exceeded quota" not in failure.get("message", "") for failure in failures),
        names_its_node=bool(spec["template"]["spec"].get("nodeName")),
    )
    match owner.kind:
        case "Job":
            return replace(workload, job=_job_limits(found))
        case "StatefulSet":
            rolling = spec.get("updateStrategy", {}).get("rollingUpdate", {})
            unavailable = max(1, _share(rolling.get("maxUnavailable", 1), spec["replicas"], math.floor))
            in_order = spec.get("podManagementPolicy") != "Parallel"
            return replace(workload, max_unavailable=unavailable, starts_in_order=in_order)
        case "Deployment" if spec.get("strategy", {}).get("type") != "Recreate":
            rolling = spec.get("strategy", {}).get("rollingUpdate", {})
            unavailable = max(1, _share(rolling.get("maxUnavailable", "25%"), spec["replicas"], math.floor))
            surge = _share(rolling.get("maxSurge", "25%"), spec["replicas"], math.ceil)
            return replace(workload, max_unavailable=unavailable, max_surge=surge)
    return workload


def _get(api: KubeApi, namespace: str, owner: Owner) -> Any:
    """Operators have kinds of the same names, so only the uid tells that this is the owner."""
    if owner.kind not in _GROUPS:
        return None
    path = f"/apis/{_GROUPS[owner.kind]}/v1/namespaces/{namespace}/{owner.kind.lower()}s/{owner.name}"
    reply = api.call("GET", path, expect=[404])
    return reply.body if reply.status != 404 and reply.body["metadata"]["uid"] == owner.uid else None


def _share(amount: int | str, replicas: int, rounded: Callable[[float], int]) -> int:
    return amount if isinstance(amount, int) else rounded(int(amount.removesuffix("%")) * replicas / 100)


def _job_limits(job: Any) -> JobLimits:
    spec, status = job["spec"], job.get("status", {})
    if "activeDeadlineSeconds" in spec:
        return JobLimits(None, fails_on_eviction="a second attempt might not finish before its activeDeadlineSeconds")
    rule: Any = next(filter(_meets_an_eviction, spec.get("podFailurePolicy", {}).get("rules", [])), {})
    if rule.get("action") in ("FailJob", "FailIndex"):
        return JobLimits(None, fails_on_eviction="its podFailurePolicy fails it when a pod is evicted")
    if rule.get("action") == "Ignore" and "onPodConditions" in rule:
        return JobLimits(None)
    failed = status.get("failed", 0) + len(status.get("uncountedTerminatedPods", {}).get("failed", []))
    return JobLimits(spec.get("backoffLimit", 6) - failed, spec.get("backoffLimitPerIndex"))


def _meets_an_eviction(rule: Any) -> bool:
    if codes := rule.get("onExitCodes"):
        listed = _EXIT_CODES_OF_AN_EVICTION & set(codes["values"])
        return bool(listed if codes["operator"] == "In" else _EXIT_CODES_OF_AN_EVICTION - listed)
    return any(condition["type"] == "DisruptionTarget" for condition in rule.get("onPodConditions") or [])
