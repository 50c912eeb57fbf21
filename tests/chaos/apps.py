"""A seed's untidy apps: how they fare in each round, and what their owner does when one holds an operation up."""

import re
import time
from dataclasses import dataclass

from tests.chaos.doors import polls
from tests.support.box import CLUSTER
from tests.support.kube import PATHS, is_ready, path_of

# The drain's own timeout is a quarter of an hour, so the owner steps in once a pod has been named for this long.
_PATIENCE_SECONDS = 10
_KINDS = {kind.removesuffix("s"): kind for kind in PATHS}
_BLIND = ("NotPredicted", "ClusterUnreachable")
_HELD_POD = re.compile(r"pod default/(\S+) .*cannot leave")


@dataclass(frozen=True)
class Showing:
    """How a workload fared in one round."""

    workload: str
    fewest: int
    floor: int
    operations: frozenset  # Those of the round. Their plans say whether it was called safe.


def _is_blind(operation):
    """A plan that was made while the cluster did not answer says so, and calls no workload safe."""
    plan = operation.get("plan", {})
    return "workloads" not in plan and any(warning["code"] in _BLIND for warning in plan.get("warnings", []))


def at_risk(operation):
    """The outcome of each workload that the plan lists. After a blind plan, the operation itself must name them."""
    teller = operation if _is_blind(operation) else operation.get("plan", {})
    return {found["workload"]: found["outcome"] for found in teller.get("workloads", {}).get("atRisk", [])}


def _has_come_to_rest(app, pods):
    """A StatefulSet makes no more pods while one has no node, so some may be missing."""
    conditions = (condition for pod in pods for condition in pod["status"].get("conditions", []))
    unplaced = sum(condition.get("reason") == "Unschedulable" for condition in conditions)
    ready = sum(map(is_ready, pods))
    return ready + unplaced == len(pods) and (unplaced or ready == app.objects[0]["spec"]["replicas"])


class Apps:
    def __init__(self, box, tell):
        self._box, self._tell = box, tell
        self._serving, self._watches, self._showings = [], {}, []
        self._earlier = frozenset()
        self._held_since, self._pausing = {}, {}

    def deploy(self, apps):
        for app in apps:
            for thing in app.objects:
                self._box.kube.call("POST", path_of(_KINDS[thing["kind"].lower()]), thing)
        self._serving += [app for app in apps if app.may_lose]

    def retire_all(self):
        for app in self._serving:
            for thing in app.objects:
                self._box.kube.delete(_KINDS[thing["kind"].lower()], thing["metadata"]["name"])
        self._serving = []

    def begin_round(self, accepted):
        """A floor depends on what the workload had, so each must first have all the Ready pods that it can get."""
        kube = self._box.kube
        for app in self._serving:
            for _ in polls(f"the pods of {app.name} to be Ready or to find no node"):
                if _has_come_to_rest(app, kube.pods(app.name)):
                    break
        watches = {app.name: kube.watch_pods(app.name) for app in self._serving}
        self._watches = {name: (watch, watch.fewest) for name, watch in watches.items()}
        self._earlier = frozenset(accepted)
        self._tell(f"Ready pods: { {name: had for name, (_, had) in self._watches.items()} }")

    def end_round(self, accepted):
        self._showings, self._watches = self.showings(accepted), {}

    def showings(self, accepted):
        showings, operations = list(self._showings), frozenset(accepted) - self._earlier
        for app in self._serving:
            if app.name in self._watches:
                watch, had = self._watches[app.name]
                showings.append(Showing(app.workload, watch.fewest, app.floor(had), operations))
        return showings

    def unblock(self, operation):
        """Forces the pods that hold the operation up, if its plan foretold that. Returns whether it dealt with a pause.

        A Job is never forced: it ends by itself.
        """
        name = operation["id"]
        if operation["status"] == "PAUSED":
            held = [self._foretold(operation, blocker.get("pod", "")) for blocker in operation.get("blockedBy", [])]
            asked_for = self._pausing.pop(name, [])
            if apps := held if held and all(held) else asked_for:
                pods = {f"default/{pod['metadata']['name']}" for app in apps for pod in self._box.kube.pods(app.name)}
                self._command(name, "resume", {"forcePods": sorted(pods)})
            return bool(apps)
        named = _HELD_POD.search(operation.get("waitingFor", {}).get("reason", ""))
        if named and name not in self._pausing and (app := self._foretold(operation, named[1])):
            since = self._held_since.setdefault((name, named[1]), time.monotonic())
            if time.monotonic() > since + _PATIENCE_SECONDS and self._command(name, "pause"):
                self._pausing[name] = [app]
                del self._held_since[name, named[1]]
        return False

    def keep_their_zone(self, operation):
        """Whether the operation has paused for volumes that it would strand, as its plan foretold."""
        zonal = any(app.objects[0]["spec"].get("volumeClaimTemplates") for app in self._in_doubt(operation))
        return zonal and "no node in their zone" in operation["statusMessage"]

    def _in_doubt(self, operation):
        return [app for app in self._serving if _is_blind(operation) or app.workload in at_risk(operation)]

    def _foretold(self, operation, pod):
        name = pod.removeprefix("default/")
        return next((app for app in self._in_doubt(operation) if name.startswith(f"{app.name}-")), None)

    def _command(self, operation, verb, body=None):
        status, reply = self._box.api("POST", f"{CLUSTER}/operations/{operation}/{verb}", body)
        assert status in (202, 409), f"{verb} answered {status}: {reply}"
        self._tell(f"{operation} is held up as its plan foretold: {verb} {body or ''} answered {status}")
        return status == 202
