"""Work that goes on without its requester: a roll with hooks, the repair of a dead node, and a campaign.

Each makes its pool ready, and returns a function that plays the work and gives what the pool must have afterwards.
"""

import uuid

from tests.chaos.doors import Request, polls
from tests.support.box import CLUSTER, ENDED, POOLS, QUICK

HOOKS = [{"name": at, "at": at, "timeout": 600} for at in ("node-ready", "before-drain", "after-drain")]


def hooks(trial, pool):
    def play():
        box, image, answered = trial.box, trial.box.image(), {}
        request = Request("update", pool, {"image": image, "options": QUICK | {"hooks": HOOKS}})
        operation = trial.submit("https", request)
        assert operation, f"{request} was refused"
        for found in trial.follow(operation):
            assert found["status"] != "PAUSED", found["statusMessage"]
            for hook in found.get("pendingHooks", []):
                assert answered.setdefault((hook["node"], hook["at"]), hook["id"]) == hook["id"], "a hook has two ids"
                # It is answered only once its event has come.
                if hook["id"] in trial.doors.hooks_announced():
                    path = f"{CLUSTER}/operations/{operation}/hooks/{hook['id']}"
                    # The reply to an answer that counted may be lost in a crash, and the node has then moved on.
                    assert box.api("POST", path, {"result": "continue"})[0] in (202, 404)
        assert found["status"] == "SUCCEEDED", found["statusMessage"]
        assert {at for _, at in answered} == {hook["at"] for hook in HOOKS}
        return {"image": image, "nodeImage": image}

    return play


def node_repair(trial, pool):
    box = trial.box
    # Repair brakes when one replacement after another falls ill, so a pool that has been repaired is rolled first.
    was_repaired = box.get(f"{POOLS}/{pool}").get("nodeRepair")
    change = {"image": box.image(), "options": QUICK} if was_repaired else {"nodeRepair": {"enabled": True}}
    trial.do(Request("update", pool, change))

    def play():
        # A node that still works, so that the apps' floors can be held to account.
        doomed = box.get(f"{POOLS}/{pool}/nodes")["nodes"][0]["instanceId"]
        box.fault("scheduled-retirement", instanceId=doomed)
        for _ in polls(f"the repair of {doomed}"):
            started = trial.operations().keys() - trial.accepted
            if repairs := [one for one in started if trial.operations()[one]["type"] == "repair-nodes"]:
                break
        [operation] = repairs
        trial.accepted.add(operation)
        *_, ended = trial.follow(operation)
        assert ended["status"] == "SUCCEEDED", ended["statusMessage"]
        assert doomed not in [node["instanceId"] for node in box.get(f"{POOLS}/{pool}/nodes")["nodes"]]
        return {}

    return play


def campaign(trial, pool):
    box = trial.box
    # A campaign leaves a custom image alone.
    if box.plan(f"{POOLS}/{pool}", {"image": "latest"})["changes"]:
        trial.do(Request("update", pool, {"image": "latest", "options": QUICK}))
    box.control("POST", "/releases", {"behaviour": "good"})

    def play():
        stage = {"name": "all", "clusters": {}, "nodePools": [pool], "approval": True}
        body = {"image": "latest", "stages": [stage], "options": QUICK}
        status, reply = box.api("POST", "/v1/campaigns", body, str(uuid.uuid4()))
        assert status == 202, reply
        path = f"/v1/campaigns/{reply['campaign']['id']}"
        for _ in polls(lambda: f"the campaign to end; it is {box.get(path)}"):
            found = box.get(path)
            [target] = found["stages"][0]["targets"]
            if found["status"] in (*ENDED, "PAUSED"):
                break
            if found["stages"][0]["status"] == "AWAITING_APPROVAL":
                assert box.api("POST", f"{path}/approve", {"stage": "all"})[0] == 202
            elif operation := target.get("operationId"):
                trial.accepted.add(operation)
                list(trial.follow(operation))
        assert (found["status"], target["status"]) == ("SUCCEEDED", "SUCCEEDED"), found
        trial.accepted.add(target["operationId"])
        return {"image": target["image"], "nodeImage": target["image"]}

    return play


UNATTENDED = {"hooks": hooks, "node-repair": node_repair, "campaign": campaign}
