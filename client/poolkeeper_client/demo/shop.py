"""The demo's apps, and a watch that counts their Ready pods."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

Object = dict[str, Any]

REPLICAS = 6
MIN_AVAILABLE = 5

_DEPLOYMENTS = "/apis/apps/v1/namespaces/default/deployments"
_BUDGETS = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
_PATIENCE_SECONDS = 60


class DemoFailed(Exception):
    """A step did not end as it should."""


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise DemoFailed(f"waited {_PATIENCE_SECONDS} s for {what}.")
        time.sleep(0.25)


class Kubectl:
    """Raw paths only: they need no discovery, so kubectl writes no cache to the user's home."""

    def __init__(self, program: str, kubeconfig: str) -> None:
        self._command = [program, f"--kubeconfig={kubeconfig}"]

    def call(self, verb: str, path: str, body: Object | None = None) -> Object:
        command = [*self._command, verb, "--request-timeout=30s", f"--raw={path}", *(["-f", "-"] if body else [])]
        done = subprocess.run(command, input=json.dumps(body) if body else "", capture_output=True, text=True)
        if done.returncode:
            raise DemoFailed(f"kubectl {verb} {path}: {done.stderr.strip()}")
        return dict(json.loads(done.stdout))

    def stream(self, path: str) -> subprocess.Popen[str]:
        command = [*self._command, "get", f"--raw={path}"]
        return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def _is_ready(pod: Object) -> bool:
    conditions = pod.get("status", {}).get("conditions", [])
    ready = any(condition["type"] == "Ready" and condition["status"] == "True" for condition in conditions)
    return ready and "deletionTimestamp" not in pod["metadata"]


def _ready_among(listing: Object) -> frozenset[str]:
    return frozenset(pod["metadata"]["uid"] for pod in listing["items"] if _is_ready(pod))


class Availability:
    """Sees every change of every pod, so it misses no dip, however short."""

    def __init__(self, listing: Object) -> None:
        self.ready = _ready_among(listing)
        self.fewest = len(self.ready)

    def follow(self, watch: Iterable[str]) -> None:
        for line in watch:
            event = json.loads(line)
            if event["type"] == "ERROR":
                return
            pod = {event["object"]["metadata"]["uid"]}
            ready = event["type"] != "DELETED" and _is_ready(event["object"])
            now = self.ready | pod if ready else self.ready - pod
            self.fewest = min(self.fewest, len(now))
            self.ready = now


class App:
    """A Deployment on one pool. Without `min_available` it has no disruption budget."""

    def __init__(self, kubectl: Kubectl, pool: str, name: str, replicas: int, min_available: int | None = None) -> None:
        self._kubectl = kubectl
        self._pool = pool
        self._name = name
        self._replicas = replicas
        self._min_available = min_available
        self._pods = f"/api/v1/namespaces/default/pods?labelSelector=app%3D{name}"

    def open(self) -> None:
        name, labels = {"name": self._name}, {"app": self._name}
        container = {
            **name,
            "image": f"example.invalid/{self._name}",
            "resources": {"requests": {"cpu": "250m"}},
            "readinessProbe": {"httpGet": {"port": 8080}},
        }
        pod = {"containers": [container], "nodeSelector": {"poolkeeper.io/pool": self._pool}}
        selector = {"selector": {"matchLabels": labels}}
        deployment = {**selector, "replicas": self._replicas, "template": {"metadata": {"labels": labels}, "spec": pod}}
        self._kubectl.call("create", _DEPLOYMENTS, {"metadata": name, "spec": deployment})
        if self._min_available is not None:
            budget = {**selector, "minAvailable": self._min_available}
            self._kubectl.call("create", _BUDGETS, {"metadata": name, "spec": budget})
        until(lambda: self._healthy() == self._replicas, f"the pods of {self._name} to be Ready")

    def _healthy(self) -> int:
        """A budget allows no eviction until it has counted the pods itself."""
        if self._min_available is None:
            return len(_ready_among(self._kubectl.call("get", self._pods)))
        return int(self._kubectl.call("get", f"{_BUDGETS}/{self._name}")["status"]["currentHealthy"])

    def close(self) -> None:
        self._kubectl.call("delete", f"{_DEPLOYMENTS}/{self._name}")
        if self._min_available is not None:
            self._kubectl.call("delete", f"{_BUDGETS}/{self._name}")
        until(lambda: not self._kubectl.call("get", self._pods)["items"], f"the pods of {self._name} to go")

    def node_labels(self) -> list[dict[str, str]]:
        listing = self._kubectl.call("get", f"/api/v1/nodes?labelSelector=poolkeeper.io/pool%3D{self._pool}")
        return [node["metadata"]["labels"] for node in listing["items"]]

    @contextmanager
    def watched(self) -> Iterator[Availability]:
        """Counts until the block is over and every pod is Ready again."""
        listing = self._kubectl.call("get", self._pods)
        availability, version = Availability(listing), listing["metadata"]["resourceVersion"]
        watch = self._kubectl.stream(f"{self._pods}&watch=1&resourceVersion={version}")
        follower = threading.Thread(target=availability.follow, args=[watch.stdout], daemon=True)

        def caught_up() -> bool:
            if not follower.is_alive():
                raise DemoFailed(f"the watch on the pods of {self._name} ended early, so its count cannot be trusted.")
            ready = _ready_among(self._kubectl.call("get", self._pods))
            return len(ready) == self._replicas and ready == availability.ready

        try:
            follower.start()
            yield availability
            until(caught_up, f"the pods of {self._name} to be Ready again")
        finally:
            watch.terminate()
            watch.wait()


class Shop(App):
    def __init__(self, kubectl: Kubectl, pool: str) -> None:
        super().__init__(kubectl, pool, "shop", REPLICAS, MIN_AVAILABLE)
