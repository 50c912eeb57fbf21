"""From table format 1 to format 2. An item is converted when it is read, and stored so at its next write."""

import json
from collections.abc import Callable
from typing import Any

from poolkeeper.domain.cluster.records import Cluster, Pool
from poolkeeper.domain.model import Model
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.plan.plan import plan_id, without_live_size

_Doc = dict[str, Any]

_CLEANUP = ("full", "marks-only", "record-only", "record-only", "left-to-sweeper")
_INTENTS = ("repair", "adopt", "release", "delete")
_STAGES = {
    "deregistering": "leave_load_balancers",
    "draining": "move_pods",
    "detaching": "move_pods",
    "terminating": "terminate",
}
# By type of cluster task, the keys of `memo` that became its state.
_TASK_STATES = {
    "version": {"updateId": "updateId"},
    "service-accounts": {"provider": "providerArn", "begun": "begun", "accounts": "ended"},
    "manifests": {"stage": "passesDone", "next": "applied"},
    "load-balancers": {"controllersAct": "controllersAct"},
    "eksctl-stacks": {"gone": "gone"},
}


def migrate_record(model: type[Model], text: str | bytes) -> tuple[str, str | None]:
    """Returns the document in format 2 and, if it is an operation, its shape."""
    doc, shape = json.loads(text), None
    if model is Operation:
        shape = _operation(doc)
    elif model is Cluster:
        _rename(doc, parts="extraStacks", ledger="applied")
    elif model is Pool:
        _specs(doc, "spec", "lastRolled")
    return json.dumps(doc), shape


def migrate_payloads(payloads: _Doc, read_pool: Callable[[str], Pool | None]) -> _Doc:
    """A task knows the pool that it was planned against by a digest, which covers a key that has been renamed."""
    for key, payload in payloads.items():
        _specs(payload, "spec")
        if "base" in payload and (pool := read_pool(key.partition("/")[2])) and pool.spec.adopted:
            fields = without_live_size(pool.spec) or {}
            if payload["base"] == plan_id(_rename(dict(fields), adopted="foreign")):
                payload["base"] = plan_id(fields)
    return payloads


def _operation(doc: _Doc) -> str:
    work, journal, memo = doc["work"], doc["journal"], doc.pop("memo")
    _rename(doc, ending="abort")
    doc |= {
        "epoch": work.pop("turn"),
        "epochStartedAt": work.pop("turnedAt"),
        "began": work.pop("began"),
        "cleanup": _CLEANUP[min(doc.pop("givenUp"), len(_CLEANUP) - 1)],
        "stackJournal": {
            "holdsSlot": journal.pop("holdsStackSlot"),
            "retries": _take_prefixed(memo, "retries of "),
            "remaking": list(_take_prefixed(memo, "remaking ")),
        },
    }
    if "nodePool" in doc:
        del journal["borrowedAdmin"]
        _pool_operation(doc, memo)
        return "pool"
    for key in ("work", "journal", "skipNodes", "forcePods"):
        del doc[key]
    if doc["type"] == "register":
        doc |= {"borrowedAdmin": journal["borrowedAdmin"], "unreachableSince": journal.get("unreachableSince")}
        return "registration"
    if "tasks" in doc:
        doc |= {"requestDigest": memo["request"], "rollsChildrenBack": memo.get("rollback", False)}
        return "task-parent"
    if "children" in doc:
        return "batch"
    _cluster_task(doc, memo)
    return "cluster-task"


def _pool_operation(doc: _Doc, memo: _Doc) -> None:
    work, journal = doc["work"], doc["journal"]
    _rename(work, course="direction", deployedTurn="deployedEpoch", shortage="onShortage")
    _specs(work, "before", "after", "fallback")
    work["intent"] = doc["type"] if doc["type"] in _INTENTS else "change"

    _rename(journal, moves="retirements", setAside="blocked", watches="movedWorkloads", modest="smallerClaims")
    journal["hookPlaced"] = memo.get("hooked", False)
    for joining in journal["joining"].values():
        _rename(joining, turn="epoch")
    if pending := journal.get("pendingLaunch"):
        _rename(pending, turn="epoch")
        if "desired" in (requests := pending["requests"]):
            pending["raised"] = {"desired": requests.pop("desired"), "earlierMembers": requests.pop("known").split()}
    for retirement in journal["retirements"].values():
        stage, keeps_traffic = retirement["stage"], retirement.pop("keepsTraffic")
        retirement |= {
            "stage": _STAGES.get(stage),
            "targets": None if stage == "chosen" else retirement["targets"],
            "excluded": stage != "chosen" and not keeps_traffic,
            "ending": stage == "terminating",
            "returning": stage == "returning",
        }
    if aside := work.pop("aside", None):
        doc["unlocked"] = _unlocked(aside, memo, journal)


def _unlocked(aside: _Doc, memo: _Doc, journal: _Doc) -> _Doc:
    if aside["job"] == "withdraw":
        return {"job": "withdrawal", "suspendsLaunches": memo.get("launching")}
    if aside["job"] == "grow":
        for instance in memo.get("ended", []):
            ended = {"name": instance, "zone": "", "stage": "terminate", "since": 0, "cordonedAt": 0, "ending": True}
            journal["retirements"].setdefault(instance, ended)
        progress = {"launched": memo.get("launched", []), "toldHolder": memo.get("counted", 0)}
        return {"job": "growth", "holder": aside.get("holder"), **progress}
    # An evacuation has no stage that terminates, so a drained node is looked at once more.
    for retirement in journal["retirements"].values():
        retirement |= {"stage": "move_pods", "ending": False}
    heartbeat = memo.get("heartbeat", 0)
    return {"job": "evacuation", "instance": aside["instance"], "notice": aside["job"], "heartbeatAt": heartbeat}


def _cluster_task(doc: _Doc, memo: _Doc) -> None:
    deletions = {f"deletion stage {stage}": at for stage, at in _take_prefixed(memo, "deleting").items()}
    doc["waitingSince"] = _take_prefixed(memo, "since ") | deletions
    doc["hasDocumentAccess"] = memo.pop("accessOpen", False)
    if doc["type"] == "addons":
        doc["state"] = {"of": "addons", "updateIds": memo}
    elif keys := _TASK_STATES.get(doc["type"]):
        doc["state"] = {"of": doc["type"]} | {new: memo[old] for old, new in keys.items() if old in memo}


def _specs(doc: _Doc, *keys: str) -> None:
    for key in keys:
        _rename(doc.get(key, {}), foreign="adopted")


def _rename(doc: _Doc, **new_names: str) -> _Doc:
    for old in new_names.keys() & doc.keys():
        doc[new_names[old]] = doc.pop(old)
    return doc


def _take_prefixed(memo: _Doc, prefix: str) -> _Doc:
    return {key.removeprefix(prefix): memo.pop(key) for key in list(memo) if key.startswith(prefix)}
