"""Kubernetes objects as people write them. The fakes and the sandbox take the same ones."""

HOST, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
TIMING = "sandbox.poolkeeper.io"


def template(app, starts_in=None, stops_in=None, runs_for=None, requests=None, annotations=None, ports=(), **spec):
    timing = {"ready-after": starts_in, "stop-after": stops_in, "finish-after": runs_for}
    notes = {f"{TIMING}/{name}": str(seconds) for name, seconds in timing.items() if seconds is not None}
    requests = requests or {"cpu": "50m"}
    resources = {"requests": requests, "limits": {name: amount for name, amount in requests.items() if "/" in name}}
    container = {"name": "main", "image": "example.invalid/app", "resources": resources, "ports": list(ports)}
    return {
        "metadata": {"labels": {"app": app}, "annotations": notes | (annotations or {})},
        "spec": {"containers": [container], **spec},
    }


def _object(api, kind, name, **spec):
    return {"apiVersion": api, "kind": kind, "metadata": {"name": name}, "spec": spec}


def _selector(app):
    return {"matchLabels": {"app": app}}


def deployment(app, replicas, spec=None, **pod):
    fields = {"replicas": replicas, "selector": _selector(app), "template": template(app, **pod)}
    return _object("apps/v1", "Deployment", app, **fields, **spec or {})


def stateful_set(app, replicas, zonal_volume=False, **pod):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    claims = [{"metadata": {"name": "data"}, "spec": claim}] if zonal_volume else []
    fields = {"replicas": replicas, "selector": _selector(app), "template": template(app, **pod)}
    return _object("apps/v1", "StatefulSet", app, serviceName=app, volumeClaimTemplates=claims, **fields)


def daemon_set(app, **pod):
    return _object("apps/v1", "DaemonSet", app, selector=_selector(app), template=template(app, **pod))


def job(app, runs_for, retries=0, spec=None, **pod):
    pods = template(app, runs_for=runs_for, restartPolicy="Never", **pod)
    return _object("batch/v1", "Job", app, backoffLimit=retries, template=pods, **spec or {})


def bare_pod(app, **pod):
    made = template(app, **pod)
    return {"apiVersion": "v1", "kind": "Pod", "metadata": made["metadata"] | {"name": app}, "spec": made["spec"]}


def budget(app, name=None, **limit):
    """The limit is `minAvailable` or `maxUnavailable`."""
    return _object("policy/v1", "PodDisruptionBudget", name or f"{app}-pdb", selector=_selector(app), **limit)


def apart(app, key=HOST):
    rule = {"labelSelector": _selector(app), "topologyKey": key}
    return {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [rule]}}


def rolling(**terms):
    """A Deployment's `spec`. The terms are `maxSurge` and `maxUnavailable`."""
    return {"strategy": {"type": "RollingUpdate", "rollingUpdate": terms}}


RECREATE = {"strategy": {"type": "Recreate"}}


def local_volume(claim, node):
    here = {"matchExpressions": [{"key": HOST, "operator": "In", "values": [node]}]}
    fields = {"local": {"path": "/mnt/data"}, "nodeAffinity": {"required": {"nodeSelectorTerms": [here]}}}
    fields |= {"claimRef": {"namespace": "default", "name": claim}, "accessModes": ["ReadWriteOnce"]}
    return _object("v1", "PersistentVolume", claim, **fields) | {"status": {"phase": "Bound"}}


def mounts(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def outcomes(plan_or_operation):
    return {found.workload.removeprefix("default/"): found.outcome for found in plan_or_operation.workloads.at_risk}
