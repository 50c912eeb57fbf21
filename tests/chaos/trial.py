"""One stretch of work on a sandbox: what its user asked for and was told, and the verdict on what is left."""

import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

from tests.chaos import checks
from tests.chaos.apps import Apps
from tests.chaos.doors import Doors, Request, polls
from tests.chaos.world import read_world, stored_operations, stored_pools
from tests.support.box import CLUSTER, ENDED

REPLICAS, MIN_AVAILABLE = 2, 1
_SETTLING_SECONDS = 60


@dataclass
class Result:
    name: str
    summary: str = ""
    findings: list = field(default_factory=list)
    figures: Counter = field(default_factory=Counter)  # keyed by (heading, row)
    story: list = field(default_factory=list)
    seconds: float = 0


class Trial:
    def __init__(self, box, doors, result):
        self.box, self.doors, self.result = box, doors, result
        self.accepted, self.promises = set(), {}
        self.apps = Apps(box, self.tell)
        self._after = box.get(f"{CLUSTER}/operations?limit=1")["operations"][0]["id"]
        self._watches, self._budgets = {}, {}

    def tell(self, line):
        self.result.story.append(f"{time.strftime('%H:%M:%S')} {line}")

    def count(self, heading, row, times=1):
        self.result.figures[heading, row] += times

    def submit(self, door, request, **how):
        operation = getattr(self.doors, door)(request, **how)
        self.tell(f"{door}: {request} -> {operation or 'no operation'}")
        if operation:
            self.accepted.add(operation)
        return operation

    def follow(self, operation):
        """Yields the operation at each look, the last time when it has ended, but not at a pause that was foretold."""
        said = None

        def ending():
            return f"operation {operation} to end; it is {said}"

        for _ in polls(ending):
            found = self.box.get(f"{CLUSTER}/operations/{operation}")
            if said != (said := f"{found['status']}: {found['statusMessage']}"):
                self.tell(f"{operation} {said}")
            if self.apps.unblock(found):
                self.count("Twists that landed", "force what the plan foretold")
                continue
            yield found
            if found["status"] in ENDED:
                return

    def do(self, request, expect="SUCCEEDED"):
        operation = self.submit("https", request)
        assert operation, f"{request} was refused"
        for found in self.follow(operation):
            assert found["status"] != "PAUSED", f"{operation} paused: {found['statusMessage']}"
        assert found["status"] == expect, f"{request} ended as {found['status']}: {found['statusMessage']}"
        return found

    def serve(self, app, pool, pinned=True):
        """Runs an app under a budget on the pool. Unless it is pinned, it may move to another."""
        term = {"matchExpressions": [{"key": checks.POOL_KEY, "operator": "In", "values": [pool]}]}
        leaning = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        place = {"pool": pool} if pinned else {"pool": None, "affinity": {"nodeAffinity": leaning}}
        self._watches[app] = self.box.kube.serve(app, REPLICAS, MIN_AVAILABLE, **place)

    def serves(self, app):
        return app in self._watches

    def retire(self, app):
        """What the watch saw until now still counts."""
        if watch := self._watches.pop(app, None):
            self._budgets[app] = watch.fewest, MIN_AVAILABLE
            self.box.kube.delete("deployments", app)
            self.box.kube.delete("poddisruptionbudgets", f"{app}-pdb")

    def world(self):
        budgets = self._budgets | {app: (watch.fewest, MIN_AVAILABLE) for app, watch in self._watches.items()}
        told = {"accepted": self.accepted, "promises": self.promises, "budgets": budgets}
        told["showings"] = self.apps.showings(self.accepted)
        return read_world(self.box, self._after, announced=self.doors.announced(), **told)

    def judge(self):
        found = checks.findings(world := self.world(), checks.AT_ONCE)
        assert not found, "\n".join(found)
        for _ in polls(lambda: "\n".join(found), _SETTLING_SECONDS):
            if not (found := checks.findings(world)):
                return
            assert found == checks.findings(world, checks.SOON), "\n".join(found)
            world = self.world()

    def operations(self):
        return stored_operations(self.box, self._after)

    def clear_up(self):
        for app in list(self._watches):
            self.retire(app)
        self.box.kube.clear()
        if pools := stored_pools(self.box):
            for pool in pools:
                self.do(Request("delete", pool, {}))
                self.promises[pool] = None
            self.judge()


@contextmanager
def trial_on(box, result):
    with Doors(box).listening() as doors:
        yield Trial(box, doors, result)
