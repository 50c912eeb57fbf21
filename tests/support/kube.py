"""A cluster as its administrator sees it."""

import json
import re
import subprocess
import threading

import urllib3

from tests.support.waiting import until

PATHS = {
    "pods": "/api/v1",
    "persistentvolumeclaims": "/api/v1",
    "deployments": "/apis/apps/v1",
    "statefulsets": "/apis/apps/v1",
    "daemonsets": "/apis/apps/v1",
    "jobs": "/apis/batch/v1",
    "poddisruptionbudgets": "/apis/policy/v1",
}


def is_ready(thing):
    conditions = {c["type"]: c["status"] for c in thing.get("status", {}).get("conditions", [])}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in thing["metadata"]


def path_of(kind, name=""):
    return f"{PATHS[kind]}/namespaces/default/{kind}/{name}".rstrip("/")


def pod_template(app, pool, cpu="50m", annotations=None, **spec):
    container = {"name": "main", "image": "example.invalid/app", "resources": {"requests": {"cpu": cpu}}}
    selector = {"poolkeeper.io/pool": pool} if pool else {}
    return {
        "metadata": {"labels": {"app": app}, "annotations": annotations or {}},
        "spec": {"containers": [container], "nodeSelector": selector, **spec},
    }


class Watch:
    """Follows objects. `fewest` and `most` are how many were Ready at any moment; `seen` has their last states."""

    def __init__(self, kube, path):
        listing = kube.call("GET", path)
        self.seen = {item["metadata"]["uid"]: item for item in listing["items"]}
        self._ready = {uid for uid, item in self.seen.items() if is_ready(item)}
        self._fewest = self.most = len(self._ready)
        url = f"{kube.url}{path}&watch=1&resourceVersion={listing['metadata']['resourceVersion']}"
        self._stream = urllib3.request("GET", url, preload_content=False, timeout=None, retries=False)
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    @property
    def fewest(self):
        assert self._thread.is_alive(), "the watch ended early"
        return self._fewest

    def close(self):
        self._stream.shutdown()

    def _follow(self):
        try:
            for line in self._stream:
                event = json.loads(line)
                uid = event["object"]["metadata"]["uid"]
                self.seen[uid] = event["object"]
                (self._ready.add if event["type"] != "DELETED" and is_ready(event["object"]) else self._ready.discard)(
                    uid
                )
                self._fewest, self.most = min(self._fewest, len(self._ready)), max(self.most, len(self._ready))
        except (urllib3.exceptions.HTTPError, OSError, ValueError):
            return


class Kube:
    def __init__(self, kubectl, kubeconfig):
        command = [kubectl, f"--kubeconfig={kubeconfig}", "proxy", "--port=0"]
        self._proxy = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.url = "http://" + re.search(r"127\.0\.0\.1:\d+", self._proxy.stdout.readline())[0]
        self._watches = []

    def close(self):
        self._proxy.terminate()
        self._proxy.communicate()

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = urllib3.request(method, self.url + path, json=body, headers={"Content-Type": kind}, timeout=60)
        assert reply.status < 300, f"{method} {path}: {reply.status} {reply.data}"
        return reply.json()

    def create(self, kind, name, spec, **metadata):
        return self.call("POST", path_of(kind), {"metadata": {"name": name, **metadata}, "spec": spec})

    def delete(self, kind, name):
        self.call("DELETE", path_of(kind, name), {"propagationPolicy": "Background"})

    def nodes(self, pool):
        return self.call("GET", f"/api/v1/nodes?labelSelector=poolkeeper.io/pool%3D{pool}")["items"]

    def patch_node(self, name, patch):
        self.call("PATCH", f"/api/v1/nodes/{name}", patch)

    def pods(self, app):
        return self.call("GET", f"{path_of('pods')}?labelSelector=app%3D{app}")["items"]

    def await_ready(self, app, count):
        until(lambda: sum(map(is_ready, self.pods(app))) == count, f"{count} Ready pods of {app}")

    def deploy(self, app, replicas, pool, **pod):
        spec = {
            "replicas": replicas,
            "selector": {"matchLabels": {"app": app}},
            "template": pod_template(app, pool, **pod),
        }
        self.create("deployments", app, spec)
        self.await_ready(app, replicas)

    def budget(self, name, app, min_available):
        self.create(
            "poddisruptionbudgets", name, {"minAvailable": min_available, "selector": {"matchLabels": {"app": app}}}
        )
        until(lambda: self.call("GET", path_of("poddisruptionbudgets", name))["status"].get("expectedPods"), name)

    def serve(self, app, replicas, min_available, pool, **pod):
        """Runs an app under the budget `<app>-pdb`, and watches it."""
        self.deploy(app, replicas, pool, **pod)
        self.budget(f"{app}-pdb", app, min_available)
        return self.watch_pods(app)

    def watch_pods(self, app):
        return self._watch(f"{path_of('pods')}?labelSelector=app%3D{app}")

    def watch_system_pods(self, name):
        return self._watch(f"/api/v1/namespaces/kube-system/pods?labelSelector=app.kubernetes.io/name%3D{name}")

    def watch_nodes(self, pool):
        return self._watch(f"/api/v1/nodes?labelSelector=poolkeeper.io/pool%3D{pool}")

    def clear(self):
        while self._watches:
            self._watches.pop().close()
        for kind in reversed(PATHS):
            self.call("DELETE", path_of(kind), {"propagationPolicy": "Background", "gracePeriodSeconds": 0})

    def _watch(self, path):
        self._watches.append(Watch(self, path))
        return self._watches[-1]
