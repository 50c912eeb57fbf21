"""The Kubernetes API server: objects as plain dictionaries, merge patches, budgets and evictions."""

import math
import re
from datetime import UTC, datetime
from functools import cache
from itertools import count

from poolkeeper.domain.errors import MissingRight, Unreachable
from poolkeeper.domain.selectors import matches, parse_selector
from poolkeeper.kube.api import KubeApi, Reply

_PATH = re.compile(r"/(?:api/v1|apis/[^/]+/[^/]+)(?:/namespaces/[^/]+)?/(\w+)(?:/([^/?]+))?(?:/(\w+))?")
_selector = cache(parse_selector)


def is_ready(thing):
    ready = any(c["type"] == "Ready" and c["status"] == "True" for c in thing["status"].get("conditions", []))
    return ready and "deletionTimestamp" not in thing["metadata"]


def selects(selector, thing):
    return selector.get("matchLabels", {}).items() <= thing["metadata"].get("labels", {}).items()


def controller_of(thing):
    return next((owner for owner in thing["metadata"].get("ownerReferences", []) if owner.get("controller")), None)


def merged(target, patch):
    """It builds new dictionaries, so that what a caller has read does not change under it."""
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        result[key] = merged(result.get(key), value)
    return {key: value for key, value in result.items() if value is not None}


def _with_owners_merged(thing, patch):
    """A strategic merge patch merges owner references by their uid."""
    if not (changes := patch.get("metadata", {}).get("ownerReferences")):
        return patch
    owners = {owner["uid"]: owner for owner in (*thing["metadata"].get("ownerReferences", []), *changes)}
    kept = [owner for owner in owners.values() if "$patch" not in owner]
    return patch | {"metadata": patch["metadata"] | {"ownerReferences": kept}}


class FakeKubeApi(KubeApi):
    """Everything is in the namespace `default`."""

    def __init__(self, clock, changed):
        self.clock, self._changed, self._serial = clock, changed, count(1)
        self._objects = {}
        self.dirty = False
        self.reachable = True
        self.denied = set()  # The rights that our role lacks, such as "patch pods".
        self.on_delete = self.on_status_patch = lambda *_: None
        self.evicted, self.deleted = [], []  # The names of the pods, as Poolkeeper asked.

    def of(self, resource):
        return self._objects.setdefault(resource, {})

    def timestamp(self, after=0):
        return datetime.fromtimestamp(int(self.clock.now() + after), UTC).isoformat()

    def create(self, resource, thing):
        serial = next(self._serial)
        meta = {"namespace": "default", "uid": f"uid-{serial}", "resourceVersion": "1", "generation": 1}
        meta |= {"creationTimestamp": self.timestamp(), **thing["metadata"]}
        meta.setdefault("name", f"{meta.get('generateName')}{serial}")
        self.of(resource)[meta["name"]] = made = {"status": {}, **thing, "metadata": meta}
        self.dirty = True
        return made

    def patch(self, resource, name, patch):
        found = self.of(resource)[name]
        found.update(merged(found, patch))
        found["metadata"] = found["metadata"] | {"resourceVersion": str(next(self._serial))}
        self.dirty = True
        return found

    def remove(self, resource, name):
        self.of(resource).pop(name, None)
        self.dirty = True

    def items(self, path, deadline=None, **selectors):
        self._answer()
        resource = _PATH.match(path)[1]
        if f"list {resource}" in self.denied:
            raise MissingRight(f"GET {path} got 403")
        found = list(self.of(resource).values())
        if field := selectors.get("fieldSelector"):
            part, name, value = re.split("[.=]", field, maxsplit=2)
            found = [thing for thing in found if thing[part].get(name, "") == value]
        if labels := selectors.get("labelSelector"):
            found = [thing for thing in found if matches(_selector(labels), thing["metadata"].get("labels", {}))]
        if resource == "poddisruptionbudgets":
            return iter([thing | {"status": self.budget_status(thing)} for thing in found])
        return iter(found)

    def call(self, method, path, body=None, *, content_type="application/json", expect=()):
        self._answer()
        if path == "/version":
            return Reply(200, {"major": "1", "minor": "34"})
        reply = self._reply(method, *_PATH.match(path).groups(), body)
        if method != "GET" and "selfsubject" not in path:
            self._changed()
        if reply.status >= 300 and reply.status not in expect:
            raise (MissingRight if reply.status == 403 else Unreachable)(
                f"{method} {path} got {reply.status}: {reply.message}"
            )
        return reply

    def budget_status(self, budget):
        pods = [pod for pod in self.of("pods").values() if selects(budget["spec"]["selector"], pod)]
        limit = budget["spec"].get("minAvailable", budget["spec"].get("maxUnavailable"))
        expected = len(pods)
        if isinstance(limit, str) or "maxUnavailable" in budget["spec"]:
            owners = {(owner["kind"], owner["name"]) for owner in map(controller_of, pods) if owner}
            expected = sum(self.of(f"{kind.lower()}s")[name]["spec"].get("replicas", 1) for kind, name in owners)
        amount = math.ceil(int(limit[:-1]) * expected / 100) if isinstance(limit, str) else limit
        desired = amount if "minAvailable" in budget["spec"] else max(0, expected - amount)
        healthy = sum(map(is_ready, pods))
        allowed = max(0, healthy - desired) if expected else 0
        figures = {"currentHealthy": healthy, "desiredHealthy": desired, "expectedPods": expected}
        return figures | {"disruptionsAllowed": allowed}

    def _answer(self):
        if not self.reachable:
            raise Unreachable("the endpoint does not answer")

    def _reply(self, method, resource, name, subresource, body):
        if resource == "selfsubjectaccessreviews":
            asked = body["spec"]["resourceAttributes"]
            right = f"{asked['verb']} {asked['resource']}/{asked['subresource']}".rstrip("/")
            return Reply(201, {"status": {"allowed": right not in self.denied}})
        if f"{method.lower()} {resource}/{subresource or ''}".rstrip("/") in self.denied:
            return Reply(403, {"message": "forbidden"})
        if not (found := self.of(resource).get(name)):
            return Reply(404, {"message": "not found"})
        if method == "GET":
            return Reply(200, found)
        options = body.get("deleteOptions", body)
        expected = options.get("preconditions") or (body.get("metadata", {}) if method == "PATCH" else {})
        if any(expected.get(key) not in (None, found["metadata"][key]) for key in ("uid", "resourceVersion")):
            return Reply(409, {"message": "the object has been modified"})
        if method == "PATCH":
            if subresource == "status":
                self.on_status_patch(name, found["status"])
            return Reply(200, self.patch(resource, name, _with_owners_merged(found, body)))
        if subresource == "eviction" and (refusal := self._refusal(found)):
            return refusal
        if not options.get("dryRun"):
            (self.evicted if subresource else self.deleted).append(name)
            self.on_delete(found, options.get("gracePeriodSeconds"))
        return Reply(200, {})

    def _refusal(self, pod):
        if pod["status"]["phase"] != "Running" or "deletionTimestamp" in pod["metadata"]:
            return None
        budgets = [b for b in self.of("poddisruptionbudgets").values() if selects(b["spec"]["selector"], pod)]
        if len(budgets) > 1:
            return Reply(500, {"message": "This pod has more than one PodDisruptionBudget"})
        for status in map(self.budget_status, budgets):
            met = status["currentHealthy"] >= status["desiredHealthy"] > 0
            if not status["disruptionsAllowed"] and (is_ready(pod) or not met):
                return Reply(429, {"message": "Cannot evict pod as it would violate the pod's disruption budget."})
        return None
