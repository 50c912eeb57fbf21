"""Playing one step: its request, its twist, and what its ending promises of the pool."""

import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from botocore.exceptions import ClientError

from tests.chaos.doors import Request
from tests.chaos.script import BAD_IMAGES, ROLLS
from tests.support.box import CLUSTER, ENDED, POOLS, QUICK

PROMISED = ("size", "image", "labels", "tags", "availabilityZones")
IMPATIENT = {"never-joins": {"joinTimeout": 3}, "crashes-pods": {"health": {"soak": 0, "timeout": 3}}}
PATIENT = {"joinTimeout": 900, "health": {"timeout": 600}, "drain": {"timeout": 900}}


def has_reached(operation, moment):
    stages = {node["stage"] for node in operation["nodes"]}
    reached = operation["progress"]["done"] > 0
    for name, sign in (
        ("progress", False),
        ("leaving", stages - {"launched", "registered", "ready"}),
        ("nodes", stages),
        ("running", operation["statusMessage"]),
    ):
        reached = reached or bool(sign)
        if name == moment:
            return reached
    return True


def as_created(trial, script, pool):
    return {"size": script.pools[pool].get("size"), "nodeImage": trial.box.get(f"{POOLS}/{pool}")["image"]}


class Play:
    """`lift` ends the round's faults. `obstacle` says that one of them may fail or pause the operation."""

    def __init__(self, trial, script, step, obstacle, lift):
        self._trial, self._box, self._script, self._step = trial, trial.box, script, step
        self._obstacle, self._lift = obstacle, lift
        self._before = None if step.kind in ("create", "batch") else self._box.get(f"{POOLS}/{step.pool}")
        self._endings = {"FAILED"} if step.kind in BAD_IMAGES else {"SUCCEEDED"}
        self._pauses = obstacle or step.kind in BAD_IMAGES or step.twist == "pause"
        self._twisted = self._blocked = False
        self.request = self._prepare()

    def run(self):
        if self._obstacle:
            self._endings.add("FAILED")
        with ThreadPoolExecutor() as threads:
            operations = self._submit(threads) or self._submit_accepting(threads)
            assert operations, f"{self._step} was refused, though its pool was free"
            endings = list(threads.map(self._see_through, operations))
        for ended in endings:
            allowed = " or ".join(sorted(self._endings))
            assert ended["status"] in self._endings, f"{self._step} should end {allowed}: {ended['statusMessage']}"
        self._promise(endings[-1])
        return endings

    def _prepare(self):
        trial, kind, pool, before = self._trial, self._step.kind, self._step.pool, self._before
        if kind == "batch":
            return Request("create", None, {"nodePools": self._script.pools})
        if kind == "create":
            return Request("create", None, {"name": pool, **self._script.pools[pool]})
        if kind == "delete":
            return self._prepare_delete()
        if kind == "repair":
            groups, name = self._box.aws("autoscaling"), before.get("autoScalingGroupName")
            if name and not self._step.twist and not self._obstacle:
                groups.update_auto_scaling_group(AutoScalingGroupName=name, MaxSize=9)
                groups.suspend_processes(AutoScalingGroupName=name, ScalingProcesses=["Launch"])
            return Request("repair", pool, {})
        if kind in ROLLS:
            change = {"image": self._box.image("good" if kind == "roll" else kind)}
        elif kind == "in-place":
            value = f"v{len(trial.accepted)}"
            change = {"labels": {"team": value}, "tags": {"team": value}}
        elif kind == "move":
            change = {
                "availabilityZones": ["us-east-1b" if "us-east-1c" in before["availabilityZones"] else "us-east-1c"]
            }
        else:
            size = max(1, before["size"] + (1 if kind == "grow" else -1))
            change = {"size": min(size, before["autoscaling"]["maxSize"]) if before["autoscaling"]["enabled"] else size}
        return Request("update", pool, change | {"options": QUICK | IMPATIENT.get(kind, {})})

    def _prepare_delete(self):
        """The app moves to a pool that is at rest. Without one, its budget must pause the delete."""
        pool = self._step.pool
        if len(self._script.pools) > len(self._script.rounds[-1].steps):
            self._trial.retire(pool)
            self._trial.serve(f"{pool}-roaming", pool, pinned=False)
            return Request("delete", pool, {})
        self._pauses = self._blocked = True
        return Request("delete", pool, {"options": {"drain": {"timeout": 2}}})

    def _submit(self, threads):
        trial, step, request = self._trial, self._step, self.request
        if step.twist == "repeat":
            key = str(uuid.uuid4())
            answers = list(threads.map(lambda _: trial.submit("https", request, key=key), range(3)))
            assert len(set(answers)) == 1, f"one idempotency key got the answers {answers}"
        else:
            doors = (step.door, step.rival_door) if step.twist == "race" else (step.door,)
            answers = list(threads.map(lambda door: trial.submit(door, request), doors))
        if step.twist in ("repeat", "race"):
            trial.count("Twists that landed", step.twist)
        trial.count("Requests by door", step.door)
        return sorted(set(filter(None, answers)))

    def _submit_accepting(self, threads):
        """A change may be refused for pods that would not fit, or for a label that it would take away blindly."""
        if self.request.action != "update":
            return []
        self.request.body["options"] |= {"accept": ["PodsWouldNotFit"]}
        operations = self._submit(threads)
        for operation in () if self._obstacle else operations:
            warnings = self._box.get(f"{CLUSTER}/operations/{operation}")["plan"]["warnings"]
            assert "PodsWouldNotFit" in [warning["code"] for warning in warnings], f"{self._step} was refused at first"
        self._trial.count("Twists that landed", "accept what the plan foretold", bool(operations))
        return operations

    def _see_through(self, operation):
        due, waited = self._step.twist not in ("", "race", "repeat"), False
        for found in self._trial.follow(operation):
            if found["status"] in ENDED:
                break
            waited = waited or "Waiting for the Kubernetes API" in found["statusMessage"]
            if found["status"] == "PAUSED":
                self._resume(found)
            elif due and has_reached(found, self._step.moment):
                due, self._twisted = False, self._twist(found)
                self._trial.tell(f"{operation} {self._step.twist}: {'landed' if self._twisted else 'too late'}")
                self._trial.count("Twists that landed", self._step.twist, self._twisted)
        self._trial.count("Faults that struck", "kube-unreachable (operations held up)", waited)
        return found

    def _resume(self, found):
        if self._trial.apps.keep_their_zone(found):
            self._endings.add("CANCELLED")
            cancelled = self._command(found, "cancel", {"rollback": True})
            self._trial.count("Twists that landed", "cancel what the plan foretold", cancelled)
            return
        assert self._pauses, f"{self._step} paused: {found['statusMessage']}"
        if self._blocked and found.get("blockedBy"):
            self._trial.retire(self._step.pool)
        if "asked for it" in found["statusMessage"]:
            self._command(found, "resume")
            return
        self._lift()
        self._command(found, "resume", {"options": PATIENT})

    def _command(self, found, verb, body=None):
        status, reply = self._box.api("POST", f"{CLUSTER}/operations/{found['id']}/{verb}", body)
        assert status in (202, 409), f"{verb} answered {status}: {reply}"
        return status == 202

    def _twist(self, found):
        twist = self._step.twist
        if twist == "pause":
            return self._command(found, "pause")
        if twist in ("scale-up", "stale-size"):
            return self._autoscale()
        self._endings.add("CANCELLED")
        if twist == "stop":
            # An operation that was accepted a moment ago may have no execution yet.
            with suppress(self._box.aws("stepfunctions").exceptions.ExecutionDoesNotExist):
                self._box.aws("stepfunctions").stop_execution(executionArn=found["executionArn"])
                return True
            return False
        if taken := self._command(found, "cancel", {"rollback": twist == "cancel-rollback"}):
            self._endings.discard("SUCCEEDED")
        return taken

    def _autoscale(self):
        """Cluster Autoscaler writes from a cache: one more than it saw, or what it saw before the surge."""
        size = self._before["size"] + (self._step.twist == "scale-up")
        name = self._before["autoScalingGroupName"]
        groups = self._box.aws("autoscaling")
        if self._step.twist == "scale-up":
            [group] = groups.describe_auto_scaling_groups(AutoScalingGroupNames=[name])["AutoScalingGroups"]
            size = max(size, group["DesiredCapacity"] + 1)
        try:
            groups.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=size)
        except ClientError as error:
            assert error.response["Error"]["Code"] == "ValidationError", error  # it is at its maximum
            return False
        return True

    def _promise(self, ended):
        promises, step, status = self._trial.promises, self._step, ended["status"]
        if self._before is None:
            children = {child["nodePool"]: child["status"] for child in ended.get("children", [])}
            for name, ending in (children or {step.pool: status}).items():
                promises.pop(name, None)
                if ending != "FAILED":
                    promises[name] = as_created(self._trial, self._script, name) if ending == "SUCCEEDED" else None
            return
        earlier = promises.pop(step.pool, None) or {}
        promise = {field: self._before[field] for field in PROMISED}
        promise |= {field: earlier[field] for field in ("nodeImage", "nodeTags") if field in earlier}
        if status == "SUCCEEDED":
            change = {field: value for field, value in self.request.body.items() if field in PROMISED}
            promise |= change
            if step.kind in ("roll", "move"):
                promise["nodeImage"] = promise["image"]
            if "tags" in change:
                promise["nodeTags"] = change["tags"]
        elif "When the cause is gone" in ended["statusMessage"]:
            return
        elif "rolled back" not in ended["statusMessage"]:
            changed = {*self.request.body, "nodeImage", "nodeTags", *(["size"] if step.kind == "delete" else [])}
            promise = {field: value for field, value in promise.items() if field not in changed}
        if self._twisted and step.twist in ("scale-up", "stale-size"):
            del promise["size"]  # the live size is the autoscaler's
        promises[step.pool] = None if status == "SUCCEEDED" and step.kind == "delete" else promise
