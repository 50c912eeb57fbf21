"""The placement model never says that a pod fits on a node where the real scheduler would refuse it."""

import json
import os
import random
import re
import time
from collections import Counter
from copy import deepcopy

import pytest
import urllib3

from poolkeeper.domain.placement.placement import Placement
from poolkeeper.kube.cluster import Kube
from poolkeeper.kube.objects import read_pod
from poolkeeper.kube.reading import LazyReading
from tests.e2e.test_pod_patching import signed_in
from tests.support import scheduling
from tests.support.scheduling import DRIVER, NAMESPACES, THEMES, VOLUMES, Cluster, draw_candidate, draw_cluster, ticket
from tests.support.waiting import until
from tests.support.workloads import HOST, apart, bare_pod

# For a longer search: PLACEMENT_SEEDS=300 .venv/bin/pytest -s tests/e2e/test_placement.py
SEEDS = range(int(os.environ.get("PLACEMENT_SEEDS", 24)))
CANDIDATES = 10
NODES, STORAGE = "/api/v1/nodes", "/apis/storage.k8s.io/v1"
# By whether the model accepts the node, and whether the scheduler does.
VERDICTS = {
    (True, True): "both accept",
    (False, False): "both refuse",
    (False, True): "too careful",
    (True, False): "wrong",
}
AT_ONCE = {"gracePeriodSeconds": 0}


def pods_path(namespace):
    return f"/api/v1/namespaces/{namespace}/pods"


def path_of(pod):
    return f"{pods_path(pod['metadata']['namespace'])}/{pod['metadata']['name']}"


class Court:
    """Sets a cluster up, and puts the same question to the model and to the scheduler."""

    def __init__(self, box):
        self._kube, self._ours = box.kube, Kube(signed_in(box))
        self._admin = signed_in(box, "system:masters")
        self._lasting, self._of_the_cluster, self._neighbours = [], [], []

    def open(self):
        def create(path, name, **fields):
            self._create(self._lasting, path, {"metadata": {"name": name}, **fields})

        create("/api/v1/namespaces", NAMESPACES[1])
        for name, fields in scheduling.PRIORITIES.items():
            create("/apis/scheduling.k8s.io/v1/priorityclasses", name, **fields)
        overhead = {"podFixed": scheduling.OVERHEAD}
        create("/apis/node.k8s.io/v1/runtimeclasses", scheduling.RUNTIME, handler="judged", overhead=overhead)
        # Nothing would carry out an attachment, and the scheduler counts the volumes without one.
        create(f"{STORAGE}/csidrivers", DRIVER, spec={"attachRequired": False})
        terms, size = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}, {"storage": "1Gi"}
        for name, volume in VOLUMES.items():
            metadata, spec = {"name": name, "labels": volume["labels"]}, volume["spec"] | terms | {"capacity": size}
            create("/api/v1/persistentvolumes", name, metadata=metadata, spec=spec)
        claims = "/api/v1/namespaces/default/persistentvolumeclaims"
        for name in VOLUMES:
            create(claims, name, spec=terms | {"volumeName": name, "resources": {"requests": size}})
        until(lambda: all(self._get(f"{claims}/{name}")["status"]["phase"] == "Bound" for name in VOLUMES), "claims")

    def close(self):
        self.clear()
        self._delete(self._lasting)

    def set_up(self, cluster):
        for name, count in cluster.attach_limits.items():
            spec = {"drivers": [{"name": DRIVER, "nodeID": name, "allocatable": {"count": count}}]}
            self._create(self._of_the_cluster, f"{STORAGE}/csinodes", {"metadata": {"name": name}, "spec": spec})
        for node in cluster.nodes:
            self._create(self._of_the_cluster, NODES, node)
        self._neighbours = cluster.pods
        self._of_the_cluster += [path_of(pod) for pod, _ in cluster.pods]
        self._start_neighbours()
        for node in cluster.nodes:
            self._await_node_controller(node)

    def clear(self):
        self._delete(self._of_the_cluster)

    def hear(self, pod, node):
        """The model's reason to refuse the node, and the scheduler's. An empty one means that the pod fits.

        The pod asks for a resource that only this node has. Unlike an affinity, that changes no topology domain.
        """
        self._start_neighbours()
        pod = deepcopy(pod)
        pod["spec"]["containers"][0].setdefault("resources", {}).setdefault("limits", {})[ticket(node)] = "1"
        path = pods_path(pod["metadata"]["namespace"])
        admitted = read_pod(self._kube.call("POST", f"{path}?dryRun=All", pod))
        assert not admitted.needs.unknown
        place = Placement(LazyReading(self._ours, time.time())).find(admitted, among=[node])
        refusal = self._await_verdict(self._kube.call("POST", path, pod))
        self._delete([path_of(pod)])
        return place.why_none, refusal

    def _await_verdict(self, pod):
        """A nomination counts as a yes, since the scheduler may take minutes to bind a pod after a preemption."""
        meta = pod["metadata"]
        query = f"watch=1&fieldSelector=metadata.name%3D{meta['name']}&resourceVersion={meta['resourceVersion']}"
        url = f"{self._kube.url}{pods_path(meta['namespace'])}?{query}"
        with urllib3.request("GET", url, preload_content=False, timeout=90, retries=False) as changes:
            for line in changes:
                found = json.loads(line)["object"]
                if found["spec"].get("nodeName"):
                    return ""
                for condition in found["status"].get("conditions", []):
                    if condition.get("reason") != "Unschedulable":
                        continue
                    if not found["status"].get("nominatedNodeName"):
                        return condition["message"]
                    until(self._missing_neighbours, "the preemption")
                    return ""
        raise AssertionError("the watch ended before the scheduler had answered")

    def _missing_neighbours(self):
        there = {path_of(pod) for pod in self._get("/api/v1/pods")["items"]}
        return [(pod, state) for pod, state in self._neighbours if path_of(pod) not in there]

    def _start_neighbours(self):
        """It also brings back those that the last candidate preempted."""
        for pod, state in self._missing_neighbours():
            self._kube.call("POST", pods_path(pod["metadata"]["namespace"]), pod)
            if state == "stopping":
                self._kube.call("DELETE", path_of(pod), {"gracePeriodSeconds": 3600})
            elif state == "finished":
                self._kube.call("PATCH", f"{path_of(pod)}/status", {"status": {"phase": "Succeeded"}})

    def _await_node_controller(self, node):
        """The node controller lifts the taint of a new node, and sets that of a cordon."""

        def settled():
            keys = {t["key"] for t in self._get(f"{NODES}/{node['metadata']['name']}")["spec"].get("taints", [])}
            cordoned = "node.kubernetes.io/unschedulable" in keys
            return "node.kubernetes.io/not-ready" not in keys and cordoned == node["spec"]["unschedulable"]

        until(settled, "the node controller")

    def _get(self, path):
        return self._kube.call("GET", path)

    def _create(self, made, path, thing):
        self._kube.call("POST", path, thing)
        made.append(f"{path}/{thing['metadata']['name']}")

    def _delete(self, paths):
        while paths:
            self._admin.call("DELETE", paths.pop(), AT_ONCE, expect=[404])


@pytest.fixture(scope="module")
def open_court(shared_box):
    court = Court(shared_box)
    try:
        court.open()
        yield court
    finally:
        court.close()


@pytest.fixture
def court(open_court):
    yield open_court
    open_court.clear()


def questions(court, seed):
    dice, theme = random.Random(seed), THEMES[seed % len(THEMES)]
    court.set_up(cluster := draw_cluster(dice, theme))
    taints = [taint for node in cluster.nodes for taint in node["spec"]["taints"]]
    for _ in range(CANDIDATES):
        pod = draw_candidate(dice, theme, taints)
        yield from ((cluster, pod, node["metadata"]["name"]) for node in cluster.nodes)
    court.clear()


def test_the_model_finds_no_place_that_the_scheduler_refuses(court):
    verdicts, reasons, wrong = Counter(), Counter(), []
    for seed in SEEDS:
        for cluster, pod, node in questions(court, seed):
            # The scheduler's caches may lag behind the last change, so only a lasting disagreement counts.
            for _ in range(3):
                ours, theirs = court.hear(pod, node)
                if bool(ours) == bool(theirs):
                    break
            verdicts[verdict := VERDICTS[not ours, not theirs]] += 1
            reasons[verdict, re.sub(r"^of the other nodes, each |(?<=claim) .*|(?<=taint) .*| \d+", "", ours)] += 1
            if verdict == "wrong":
                wrong.append(f"Seed {seed}, {node}: {theirs}\n{json.dumps(pod)}\n{json.dumps(vars(cluster))}")
    print(verdicts, *(f"{count:5} {verdict}: {why}" for (verdict, why), count in sorted(reasons.items())), sep="\n")

    assert not wrong, "\n\n".join(wrong[:5])
    assert min(verdicts["both accept"], verdicts["both refuse"]) > verdicts.total() / 5
    assert verdicts["too careful"] < verdicts.total() / 10


def test_a_pod_cannot_preempt_the_placeholder_that_it_must_be_near(court):
    def filling_the_node(app, **spec):
        pod = bare_pod(app, requests={"cpu": "1"}, terminationGracePeriodSeconds=0, **spec)
        return pod | {"metadata": pod["metadata"] | {"namespace": "default"}}

    name = scheduling.NODES[0]
    placeholder = filling_the_node("placeholder", nodeName=name, priorityClassName="low")
    node = scheduling.ready_node(name, {HOST: name}, {"cpu": "1", "pods": "9"})
    court.set_up(Cluster([node], {}, [(placeholder, "running")]))
    near = filling_the_node("shop", affinity={"podAffinity": apart("placeholder")["podAntiAffinity"]})

    until(lambda: "pod affinity" in court.hear(near, name)[1], "the scheduler to see the node and refuse it")
    assert "too little cpu" in court.hear(near, name)[0]
    assert court.hear(filling_the_node("shop"), name) == ("", "")
