"""A cluster's controllers, scheduler and kubelets."""

from collections import Counter, defaultdict

from poolkeeper.kube.objects import read_node, read_pod
from tests.fakes.kube_api import FakeKubeApi, controller_of, is_ready, selects
from tests.support.workloads import HOST, TIMING, ZONE

_DETACH_SECONDS = 8
_STATUS_SECONDS = 10.37  # Ten seconds and a kubelet's jitter.
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def _seconds(pod, name, default):
    return float(pod["metadata"].get("annotations", {}).get(f"{TIMING}/{name}", default))


def _is_active(pod):
    return pod["status"]["phase"] in ("Pending", "Running") and "deletionTimestamp" not in pod["metadata"]


def _claims(pod):
    return [
        v["persistentVolumeClaim"]["claimName"] for v in pod["spec"].get("volumes", []) if "persistentVolumeClaim" in v
    ]


class FakeKubernetes:
    def __init__(self, clock, changed):
        self.clock, self.api = clock, FakeKubeApi(clock, changed)
        self.api.on_delete, self.api.on_status_patch = self.delete_pod, self._report_status_soon
        self.nodes, self.pods = self.api.of("nodes"), self.api.of("pods")
        self.crashing = set()  # The nodes on which no workload's pod becomes Ready.
        self.out_of_service = set()  # The nodes that have ever had that taint.
        self.fewest = {}  # By app, since it was first watched.
        self.killed = []  # The running pods that ended with their node.
        self._read_pods, self._reports_due = {}, set()

    def apply(self, *things):
        for thing in things:
            status = {"status": {"phase": "Pending"}} if thing["kind"] == "Pod" else {}
            self.api.create(f"{thing['kind'].lower()}s", thing | status)

    def pods_of(self, app):
        return [pod for pod in self.pods.values() if pod["metadata"]["labels"].get("app") == app]

    def ready(self, app):
        return sum(map(is_ready, self.pods_of(app)))

    def watch(self, app):
        self.fewest[app] = self.ready(app)

    def add_node(self, name, instance, labels, taints, allocatable):
        spec = {"providerID": f"aws:///{labels[ZONE]}/{instance}", "taints": taints}
        meta = {"name": name, "labels": labels | {HOST: name}}
        self.api.create("nodes", {"metadata": meta, "spec": spec, "status": {"allocatable": allocatable}})

    def set_ready(self, node, ready):
        if node in self.nodes:
            self._set_ready("nodes", node, ready)
            for name in [name for name, pod in self.pods.items() if pod["spec"].get("nodeName") == node and not ready]:
                self._set_ready("pods", name, False)

    def set_condition(self, node, kind, status):
        condition = {"type": kind, "status": status, "lastTransitionTime": self.api.timestamp()}
        others = [found for found in self.nodes[node]["status"]["conditions"] if found["type"] != kind]
        self.api.patch("nodes", node, {"status": {"conditions": [*others, condition]}})

    def remove_node(self, node):
        if node in self.nodes and self.nodes[node]["metadata"].get("finalizers"):
            self.api.patch("nodes", node, {"metadata": {"deletionTimestamp": self.api.timestamp()}})
            return
        self.api.remove("nodes", node)
        for name, pod in list(self.pods.items()):
            if pod["spec"].get("nodeName") == node:
                if _is_active(pod) and (controller_of(pod) or {}).get("kind") != "DaemonSet":
                    self.killed.append(name)
                    self._count_failure(pod)
                self._remove_pod(pod)

    def delete_pod(self, pod, grace=None):
        name, node = pod["metadata"]["name"], self.nodes.get(pod["spec"].get("nodeName"))
        if _is_active(pod):
            self._count_failure(pod)
        grace = pod["spec"].get("terminationGracePeriodSeconds", 30) if grace is None else grace
        if not node or not grace or pod["status"]["phase"] == "Succeeded":
            self._remove_pod(pod)
        elif "deletionTimestamp" not in pod["metadata"]:
            deletion = {"deletionTimestamp": self.api.timestamp(grace), "deletionGracePeriodSeconds": grace}
            self.api.patch("pods", name, {"metadata": deletion})
            self._later(pod, min(grace, _seconds(pod, "stop-after", 1)), self._remove_pod)
        self._note_fewest()

    def settle(self):
        while self.api.dirty:
            self.api.dirty = False
            self._note_fewest()
            self._collect_nodes()
            owned = defaultdict(list)
            for pod in self.pods.values():
                owned[(controller_of(pod) or {}).get("uid")].append(pod)
            for resource, reconcile in {
                "deployments": self._deployment,
                "replicasets": self._replica_set,
                "statefulsets": self._stateful_set,
                "daemonsets": self._daemon_set,
                "jobs": self._job,
            }.items():
                for owner in list(self.api.of(resource).values()):
                    reconcile(owner, owned[owner["metadata"]["uid"]])
            self._schedule()

    def _collect_nodes(self):
        for name, node in list(self.nodes.items()):
            if any(taint["key"] == "node.kubernetes.io/out-of-service" for taint in node["spec"].get("taints", [])):
                self.out_of_service.add(name)
                for pod in [pod for pod in self.pods.values() if pod["spec"].get("nodeName") == name]:
                    self._remove_pod(pod)
            if "deletionTimestamp" in node["metadata"] and not node["metadata"].get("finalizers"):
                self.remove_node(name)

    def _report_status_soon(self, node, status):
        """A kubelet writes its own figures over whatever someone else has put there."""

        def report():
            self._reports_due.remove(node)
            if node in self.nodes:
                self.api.patch("nodes", node, {"status": {"allocatable": status["allocatable"]}})

        if node not in self._reports_due:
            self._reports_due.add(node)
            self.clock.after(_STATUS_SECONDS - self.clock.now() % _STATUS_SECONDS, report)

    def _note_fewest(self):
        if self.fewest:
            ready = Counter(pod["metadata"]["labels"].get("app") for pod in self.pods.values() if is_ready(pod))
            self.fewest.update({app: min(fewest, ready[app]) for app, fewest in self.fewest.items()})

    def _deployment(self, deployment, _):
        spec, name = deployment["spec"], f"{deployment['metadata']['name']}-abc"
        if name not in self.api.of("replicasets"):
            labels = spec["template"]["metadata"]["labels"] | {"pod-template-hash": "abc"}
            pods = spec["template"] | {"metadata": spec["template"]["metadata"] | {"labels": labels}}
            meta = {"name": name, "labels": labels, "ownerReferences": [self._reference(deployment)]}
            fields = {"selector": {"matchLabels": labels}, "template": pods}
            self.api.create("replicasets", {"kind": "ReplicaSet", "metadata": meta, "spec": fields})
        self.api.of("replicasets")[name]["spec"]["replicas"] = spec["replicas"]

    def _replica_set(self, owner, pods):
        selector, reference = owner["spec"]["selector"], self._reference(owner)
        for pod in [*pods, *(pod for pod in self.pods.values() if not controller_of(pod))]:
            if selects(selector, pod) != bool(controller_of(pod)):
                others = [found for found in pod["metadata"].get("ownerReferences", []) if found != reference]
                references = [*others, reference] if selects(selector, pod) else others
                self.api.patch("pods", pod["metadata"]["name"], {"metadata": {"ownerReferences": references}})
                return
        active = sorted(filter(_is_active, pods), key=lambda p: (not is_ready(p), p["metadata"]["creationTimestamp"]))
        for _ in range(owner["spec"]["replicas"] - len(active)):
            self._create_pod(owner)
        for pod in active[owner["spec"]["replicas"] :]:
            self.delete_pod(pod)

    def _stateful_set(self, owner, pods):
        for ordinal in range(owner["spec"]["replicas"]):
            name = f"{owner['metadata']['name']}-{ordinal}"
            if name not in self.pods:
                volumes = list(owner["spec"]["template"]["spec"].get("volumes", []))
                for claim in owner["spec"]["volumeClaimTemplates"]:
                    claim_name = f"{claim['metadata']['name']}-{name}"
                    if claim_name not in self.api.of("persistentvolumeclaims"):
                        self.api.create("persistentvolumeclaims", claim | {"metadata": {"name": claim_name}})
                    volumes.append({"name": "data", "persistentVolumeClaim": {"claimName": claim_name}})
                self._create_pod(owner, name, volumes=volumes)

    def _daemon_set(self, owner, pods):
        needs = read_pod({"metadata": owner["metadata"], "spec": owner["spec"]["template"]["spec"]}).needs
        served = {pod["spec"]["nodeName"] for pod in pods}
        for node in (read_node(found) for name, found in self.nodes.items() if name not in served):
            if node.ready and needs.accepts(node.labels, node.taints):
                self._start(self._create_pod(owner), node.name)
        owner["status"] = {"currentNumberScheduled": len(pods), "numberReady": sum(map(is_ready, pods))}

    def _job(self, owner, pods):
        status = owner["status"]
        status["succeeded"] = max(status.get("succeeded", 0), sum(p["status"]["phase"] == "Succeeded" for p in pods))
        may_try = status.get("failed", 0) <= owner["spec"]["backoffLimit"]
        if may_try and not status["succeeded"] and not any(map(_is_active, pods)):
            self._create_pod(owner)

    def _count_failure(self, pod):
        if (owner := controller_of(pod)) and owner["kind"] == "Job":
            status = self.api.of("jobs")[owner["name"]]["status"]
            status["failed"] = status.get("failed", 0) + 1

    def _reference(self, owner):
        meta = owner["metadata"]
        return {
            "apiVersion": "apps/v1",
            "kind": owner["kind"],
            "name": meta["name"],
            "uid": meta["uid"],
            "controller": True,
        }

    def _create_pod(self, owner, name=None, **spec):
        template = owner["spec"]["template"]
        meta = {"name": name} if name else {"generateName": f"{owner['metadata']['name']}-"}
        meta |= template["metadata"] | {"ownerReferences": [self._reference(owner)]}
        pod = {"metadata": meta, "spec": template["spec"] | spec, "status": {"phase": "Pending"}}
        return self.api.create("pods", pod)

    def _read(self, pod):
        uid = pod["metadata"]["uid"]
        return self._read_pods.get(uid) or self._read_pods.setdefault(uid, read_pod(pod))

    def _schedule(self):
        waiting = [pod for pod in self.pods.values() if "nodeName" not in pod["spec"]]
        if not waiting:
            return
        nodes = [read_node(node | {"spec": node["spec"] | {"taints": _taints(node)}}) for node in self.nodes.values()]
        on_node = defaultdict(list)
        for pod in self.pods.values():
            if pod["status"]["phase"] != "Succeeded":
                on_node[pod["spec"].get("nodeName")].append(pod)
        for pod in waiting:
            if fitting := [node for node in nodes if node.ready and self._fits(pod, node, on_node[node.name])]:
                shunned = {n.name for n in fitting for t in n.taints if not self._read(pod).needs.tolerates(t)}
                node = min(fitting, key=lambda node: (node.name in shunned, len(on_node[node.name]), node.name))
                on_node[node.name].append(pod)
                self._start(pod, node.name)
            elif not pod["status"].get("conditions"):
                why = {"reason": "Unschedulable", "message": "no node fits", "lastTransitionTime": self.api.timestamp()}
                conditions = [{"type": "PodScheduled", "status": "False", **why}]
                self.api.patch("pods", pod["metadata"]["name"], {"status": {"conditions": conditions}})

    def _fits(self, pod, node, neighbours):
        needs = self._read(pod).needs
        if not needs.accepts(node.labels, node.taints) or len(neighbours) >= node.allocatable["pods"]:
            return False
        for name, asked in needs.resources.items():
            used = sum(self._read(other).needs.resources.get(name, 0) for other in neighbours)
            if asked + used > node.allocatable.get(name, 0):
                return False
        if any(port in self._read(other).needs.host_ports for port in needs.host_ports for other in neighbours):
            return False
        anti = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
        rules = anti.get("requiredDuringSchedulingIgnoredDuringExecution", [])
        if any(selects(rule["labelSelector"], other) for rule in rules for other in neighbours):
            return False
        volumes = (self.api.of("persistentvolumes").get(claim) for claim in _claims(pod))
        terms = (t for v in volumes if v for t in v["spec"]["nodeAffinity"]["required"].get("nodeSelectorTerms", []))
        return all(node.labels[e["key"]] in e["values"] for term in terms for e in term["matchExpressions"])

    def _start(self, pod, node):
        name = pod["metadata"]["name"]
        bound = {"type": "PodScheduled", "status": "True", "lastTransitionTime": self.api.timestamp()}
        self.api.patch(
            "pods",
            name,
            {
                "spec": {"nodeName": node},
                "status": {"phase": "Running", "startTime": bound["lastTransitionTime"], "conditions": [bound]},
            },
        )
        for claim in _claims(pod):
            self._attach(claim, node)
        if node not in self.crashing or (controller_of(pod) or {}).get("kind") == "DaemonSet":
            self._later(pod, _seconds(pod, "ready-after", 2), lambda _: self._set_ready("pods", name, True))
        else:
            crashed = {"restartCount": 1, "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
            self._later(pod, 2, lambda _: self.api.patch("pods", name, {"status": {"containerStatuses": [crashed]}}))
        if seconds := _seconds(pod, "finish-after", 0):
            finished = {"status": {"phase": "Succeeded", "conditions": []}}
            self._later(pod, seconds, lambda _: self.api.patch("pods", name, finished))

    def _attach(self, claim, node):
        """A volume is named as its claim."""
        if claim not in self.api.of("persistentvolumes"):
            zone = {"key": ZONE, "operator": "In", "values": [self.nodes[node]["metadata"]["labels"][ZONE]]}
            spec = {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}}}
            spec |= {"csi": {"driver": "ebs.csi.aws.com"}, "claimRef": {"namespace": "default", "name": claim}}
            spec |= {"accessModes": ["ReadWriteOnce"]}
            self.api.create(
                "persistentvolumes", {"metadata": {"name": claim}, "spec": spec, "status": {"phase": "Bound"}}
            )
            self.api.patch("persistentvolumeclaims", claim, {"spec": {"volumeName": claim}})
        if "csi" in self.api.of("persistentvolumes")[claim]["spec"]:
            spec = {"nodeName": node, "source": {"persistentVolumeName": claim}}
            self.api.create("volumeattachments", {"metadata": {"name": f"{claim}@{node}"}, "spec": spec})
            self.api.patch("nodes", node, {"status": {"volumesAttached": [{"name": claim}]}})

    def _detach(self, claim, node):
        if not any(claim in _claims(pod) and pod["spec"].get("nodeName") == node for pod in self.pods.values()):
            self.api.remove("volumeattachments", f"{claim}@{node}")
        if node in self.nodes and not any(name.endswith(f"@{node}") for name in self.api.of("volumeattachments")):
            self.api.patch("nodes", node, {"status": {"volumesAttached": None}})

    def _remove_pod(self, pod):
        self.api.remove("pods", pod["metadata"]["name"])
        for claim in _claims(pod):
            self.clock.after(_DETACH_SECONDS, lambda claim=claim: self._detach(claim, pod["spec"].get("nodeName")))

    def _later(self, pod, seconds, action):
        """A kubelet does it, unless the pod has gone or the node does not answer."""

        def act():
            node = self.nodes.get(pod["spec"]["nodeName"])
            if self.pods.get(pod["metadata"]["name"]) is pod and node and is_ready(node):
                action(pod)

        self.clock.after(seconds, act)

    def _set_ready(self, resource, name, ready):
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": self.api.timestamp()}
        others = [c for c in self.api.of(resource)[name]["status"].get("conditions", []) if c["type"] != "Ready"]
        self.api.patch(resource, name, {"status": {"conditions": [*others, condition]}})


def _taints(node):
    return node["spec"]["taints"] + ([_CORDON] if node["spec"].get("unschedulable") else [])
