"""The rest of a large cluster: other pools' nodes and other teams' workloads, which stand still."""

import json
import re
from collections import Counter, defaultdict

from poolkeeper.domain.names import POOL_LABEL
from poolkeeper.domain.selectors import matches, parse_selector
from poolkeeper.kube.api import KubeApi, Reply
from tests.support.samples import ZONES
from tests.support.workloads import HOST, ZONE, apart, budget, deployment

_PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/([^/]+))?/(\w+)(?:/([^/?]+))?")
_LONG_AGO = "2026-01-01T00:00:00+00:00"
_READY = {"conditions": [{"type": "Ready", "status": "True"}]}
REPLICAS = 10
_WORKLOADS_PER_NAMESPACE = 50


def _meta(name, namespace=None, **more):
    ids = {"name": name, "namespace": namespace, "uid": f"uid-{name}", "resourceVersion": "1"}
    return ids | {"creationTimestamp": _LONG_AGO} | more


def _owned_by(kind, name):
    return [{"kind": kind, "name": name, "uid": f"uid-{name}", "controller": True}]


def _pod_fields(app, number):
    """There are twelve sizes. A fifth of the workloads keep their pods apart, and a tenth spread them over zones."""
    fields = {"requests": {"cpu": f"{100 + 50 * (number % 4)}m", "memory": f"{256 * (1 + number % 3)}Mi"}}
    if number % 5 == 1:
        fields["affinity"] = apart(app)
    if number % 10 == 2:
        spread = {"topologyKey": ZONE, "maxSkew": 2, "whenUnsatisfiable": "DoNotSchedule"}
        fields["topologySpreadConstraints"] = [spread | {"labelSelector": {"matchLabels": {"app": app}}}]
    return fields


class Crowd:
    """Every workload is a Deployment with a budget. `pool_of` names each node's pool, by the node's number."""

    def __init__(self, nodes, pods_per_node=10, slots=30, pool_of=lambda number: "others", volumes=0):
        self.objects = defaultdict(dict)
        for number in range(nodes):
            name, zone = f"crowd-{number}", ZONES[number % len(ZONES)]
            labels = {HOST: name, ZONE: zone, POOL_LABEL: pool_of(number)}
            status = _READY | {"allocatable": {"cpu": "8", "memory": "32Gi", "pods": str(slots)}}
            spec = {"providerID": f"aws:///{zone}/i-crowd{number}"}
            self._add("nodes", {"metadata": _meta(name, labels=labels), "spec": spec, "status": status})
        for number in range(nodes * pods_per_node // REPLICAS):
            # Seven has no factor in common with the number of zones, so the replicas go round them.
            self.add_workload(number, [f"crowd-{(number + 7 * replica) % nodes}" for replica in range(REPLICAS)])
        for number in range(volumes):
            spec = {"claimRef": {"namespace": "team-0", "name": f"data-{number}"}, "accessModes": ["ReadWriteOnce"]}
            self._add(
                "persistentvolumes", {"metadata": _meta(f"pv-{number}"), "spec": spec, "status": {"phase": "Bound"}}
            )
            spec = {"nodeName": f"crowd-{number % nodes}", "source": {"persistentVolumeName": f"pv-{number}"}}
            self._add("volumeattachments", {"metadata": _meta(f"attachment-{number}"), "spec": spec})

    def _add(self, resource, thing):
        self.objects[resource][thing["metadata"]["name"]] = thing

    def add_workload(self, number, nodes, made=None):
        app, namespace = f"app-{number}", f"team-{number // _WORKLOADS_PER_NAMESPACE}"
        made = (made or deployment(app, REPLICAS, **_pod_fields(app, number))) | {"metadata": _meta(app, namespace)}
        self._add("deployments", made)
        meta = _meta(f"{app}-abc", namespace, ownerReferences=_owned_by("Deployment", app))
        self._add("replicasets", {"metadata": meta, "spec": made["spec"]})
        status = {"disruptionsAllowed": 1, "currentHealthy": REPLICAS, "desiredHealthy": REPLICAS - 1}
        guard = budget(app, maxUnavailable=1) | {"metadata": _meta(f"{app}-pdb", namespace)}
        self._add("poddisruptionbudgets", guard | {"status": status | {"expectedPods": REPLICAS}})
        own = {
            "labels": {"app": app, "pod-template-hash": "abc"},
            "ownerReferences": _owned_by("ReplicaSet", meta["name"]),
        }
        for replica, node in enumerate(nodes):
            spec = made["spec"]["template"]["spec"] | {"nodeName": node}
            pod = {"metadata": _meta(f"{app}-abc-{replica}", namespace, **own), "spec": spec}
            self._add("pods", pod | {"status": _READY | {"phase": "Running"}})


class CrowdedApi(KubeApi):
    """Serves a crowd beside the fake's own objects, and counts what it has sent, by resource."""

    def __init__(self, own, crowd):
        self.clock, self.own, self.crowd = own.clock, own, crowd
        self.bytes, self.lists = Counter(), Counter()

    def items(self, path, deadline=None, **selectors):
        self.check_time(deadline, f"listing {path}")
        namespace, resource, _ = _PATH.match(path).groups()
        found = [
            one for one in self.crowd.objects[resource].values() if namespace in (None, one["metadata"]["namespace"])
        ]
        if field := selectors.get("fieldSelector"):
            found = [one for one in found if one["spec"]["nodeName"] == field.partition("=")[2]]
        if labels := parse_selector(selectors.get("labelSelector", "")):
            found = [one for one in found if matches(labels, one["metadata"].get("labels", {}))]
        found += self.own.items(path, deadline, **selectors) if namespace in (None, "default") else []
        if not (namespace or field or labels or selectors.get("page_size")):
            self.lists[resource] += 1
        for one in found:
            self.bytes[resource] += len(json.dumps(one))
            yield one

    def call(self, method, path, body=None, **terms):
        _, resource, name = found.groups() if (found := _PATH.match(path)) else (None, "version", None)
        theirs = self.crowd.objects[resource].get(name) if method == "GET" else None
        reply = Reply(200, theirs) if theirs else self.own.call(method, path, body, **terms)
        self.bytes[resource] += len(json.dumps(reply.body))
        return reply


def surround(world, crowd):
    """From here on, Poolkeeper sees the world's cluster with the crowd in it. The fake scheduler does not."""
    api = CrowdedApi(world.kube.api, crowd)
    world.context.kube(None).api = api
    return api
