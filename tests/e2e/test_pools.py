"""A pool's life through the HTTPS door."""

import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.box import CLUSTER, ELASTIC, POOLS
from tests.support.waiting import until

WEB = {"name": "web", "size": 1, "instanceType": "m5.large"}
IDLE = {"size": 0, "instanceType": "m5.large", "autoscaling": ELASTIC | {"minSize": 0}}


def tags_of(resource):
    return {tag["Key"]: tag["Value"] for tag in resource["Tags"]}


def calls_for_a_list(box):
    box.control("DELETE", "/calls")
    box.get(POOLS)
    return sum(call["function"] == "ApiReadFunction" for call in box.control("GET", "/calls")["calls"])


def test_a_pool_with_the_most_tags_is_created_read_and_deleted(box):
    taint = {"key": "dedicated", "value": "shop", "effect": "NoSchedule"}
    name, note = "Web_" + "x" * 59, "${AWS::Region} $(id)"
    tags = {"note": note} | {f"tag-{number}": "no-break\u00a0and\u3000ideographic" for number in range(44)}
    reply = box.send("POST", POOLS, WEB | {"name": name, "labels": {"team": "shop"}, "taints": [taint], "tags": tags})
    operation = f"{CLUSTER}/operations/{reply.json()['operation']['id']}"
    assert (reply.status, reply.headers["Location"]) == (202, f"/api{operation}")
    done = box.wait(operation)
    assert (done["progress"], done["requestedBy"][:4]) == ({"done": 1, "total": 1}, "arn:")

    web = f"{POOLS}/{name}"
    pool = box.get(web)
    assert (pool["status"], pool["launchedNodes"], pool["readyNodes"]) == ("READY", 1, 1)
    assert pool["privateNetworking"] is True
    assert [(n["metadata"]["labels"]["team"], n["spec"]["taints"]) for n in box.kube.nodes(name)] == [("shop", [taint])]
    assert [tags_of(instance)["note"] for instance in box.instances().values()] == [note]
    nodes = box.get(f"{web}/nodes")["nodes"]
    assert {node["instanceId"]: node["image"] for node in nodes} == box.machines()
    stack = box.get(f"{web}/stack")
    assert (stack["stackId"], len(stack["resources"])) == (pool["stackId"], len(stack["template"]["Resources"]))
    assert {event["source"] for event in box.get(f"{web}/events?cloudtrail=true")["events"]} == {
        "stack",
        "scaling",
        "cloudtrail",
    }
    assert [found.get("nodePool") for found in box.get(f"{CLUSTER}/stacks")["stacks"]] == [None, name]
    box.assert_tidy(web, 1)

    assert min(calls_for_a_list(box) for _ in range(3)) == 3  # One of them may also renew a session.

    box.do("DELETE", web)
    assert (box.machines(), box.pool_stacks()) == ({}, [])
    assert (box.api("GET", web)[0], box.api("DELETE", web)[0]) == (404, 204)
    assert [event["type"] for event in box.events(operation)][-1] == "Succeeded"


def test_a_change_in_place_keeps_the_nodes_and_the_autoscalers_size(box):
    web = box.create("web", 1, autoscaling=ELASTIC, labels={"old": "1"}, tags={"old": "1"})
    box.aws("autoscaling").set_desired_capacity(
        AutoScalingGroupName=box.group(web)["AutoScalingGroupName"], DesiredCapacity=2
    )
    until(lambda: box.get(web)["readyNodes"] == 2)
    before = box.machines()

    change = {"autoscaling": {"maxSize": 20}, "labels": {"new": "2"}, "tags": {"new": "2"}}
    approved, other = box.plan(web, change), box.plan(web, {"tags": {}})
    box.do("PATCH", f"{web}?plan={approved['id']}", change)
    assert box.machines() == before
    box.assert_tidy(web, 2)
    assert not any(node["outdated"] for node in box.get(f"{web}/nodes")["nodes"])
    ids = [device["Ebs"]["VolumeId"] for i in box.instances().values() for device in i["BlockDeviceMappings"]]
    tagged = [*box.instances().values(), *box.aws("ec2").describe_volumes(VolumeIds=ids)["Volumes"], box.group(web)]
    for found in [*map(tags_of, tagged), *(node["metadata"]["labels"] for node in box.kube.nodes("web"))]:
        assert (found.get("old"), found.get("new")) == (None, "2")
    assert box.api("PATCH", f"{web}?plan={other['id']}", {"tags": {}})[1]["code"] == "PlanStale"


def test_a_dry_run_changes_nothing_and_a_pool_can_be_read_edited_and_sent_back(box):
    web = box.create("web", 1, availabilityZones=["us-east-1a"])
    box.control("DELETE", "/calls")
    plans = [
        box.api(*request)[1]["plan"]
        for request in [
            ("PATCH", f"{web}?dryRun=true", {"tags": {"a": "b"}}),
            ("DELETE", f"{web}?dryRun=true"),
            ("POST", f"{POOLS}?dryRun=true", WEB | {"name": "other"}),
        ]
    ]
    calls = [call for call in box.control("GET", "/calls")["calls"] if call["function"] == "ApiWriteFunction"]
    assert calls and not [call for call in calls if call["mutating"]]
    assert plans[0]["changes"] == [
        {"nodePool": "web", "field": "tags", "from": {}, "to": {"a": "b"}, "effect": "in-place"}
    ]
    assert plans[1]["nodesToRetire"] == [node["metadata"]["name"] for node in box.kube.nodes("web")]

    pool = box.get(web)
    assert box.plan(web, pool)["changes"] == []
    for edit, fields in [
        ({"instanceType": "c5.large"}, {"instanceTypes"}),
        ({"availabilityZones": ["us-east-1b"]}, {"availabilityZones", "subnetIds"}),
        ({"privateNetworking": False}, {"privateNetworking", "subnetIds"}),
    ]:
        assert {change["field"] for change in box.plan(web, pool | edit)["changes"]} == fields


def test_a_batch_is_created_and_lists_page(box):
    go_zeros = {"name": "", "size": 0, "instanceType": "", "autoscaling": {"minSize": 0, "maxSize": 0}}
    spot = IDLE | {"size": 1, "instanceType": "m7g.large", "spotPrice": "0.05"}
    done = box.do("POST", POOLS, go_zeros | {"nodePools": {"a-1": IDLE, "a": spot}})
    assert [(child["nodePool"], child["status"]) for child in done["children"]] == [
        (n, "SUCCEEDED") for n in ("a", "a-1")
    ]
    assert [node["metadata"]["labels"]["kubernetes.io/arch"] for node in box.kube.nodes("a")] == ["arm64"]

    for path in (POOLS, "/v1/nodepools"):
        names, query = [], ""
        while query is not None:
            page = box.get(f"{path}?limit=1{query}")
            names += [pool["name"] for pool in page["nodePools"]]
            query = f"&nextToken={page['nextToken']}" if "nextToken" in page else None
        assert names == ["a", "a-1"]


def test_racing_requests_make_one_operation(box):
    web = IDLE | {"name": "web"}
    with ThreadPoolExecutor(4) as threads:
        twins = list(threads.map(lambda _: box.api("POST", POOLS, web, key="race"), range(4)))
    assert {status for status, _ in twins} == {202}
    [operation] = {reply["operation"]["id"] for _, reply in twins}
    assert box.api("POST", POOLS, web | {"size": 2}, key="race")[1]["code"] == "IdempotencyKeyReused"
    box.wait(f"{CLUSTER}/operations/{operation}")
    assert box.api("POST", POOLS, web, key="race")[1]["operation"]["id"] == operation

    box.fault("slow-stacks", seconds=600)
    with ThreadPoolExecutor(4) as threads:
        rivals = list(threads.map(lambda n: box.api("PATCH", f"{POOLS}/web", {"tags": {"n": str(n)}}), range(4)))
    [winner] = [reply["operation"]["id"] for status, reply in rivals if status == 202]
    assert [winner in reply["detail"] for status, reply in rivals if status == 409] == [True] * 3
    assert [found["id"] for found in box.get("/v1/operations?nodePool=web&limit=1")["operations"]] == [winner]


def test_each_refusal_is_a_problem_with_its_status(box):
    bad = {"name": "web", "size": -1, "instanceType": "m5.enormous", "labels": {"kubernetes.io/a": ""}, "volumSize": 9}
    for status, code, *request in [
        (400, "UnreadableBody", "POST", POOLS, b"{"),
        (404, "ClusterNotFound", "POST", "/v1/clusters/absent/nodepools", WEB),
        (404, "NodePoolNotFound", "PATCH", f"{POOLS}/absent", {}),
        (404, "OperationNotFound", "GET", f"{CLUSTER}/operations/absent"),
        (404, "RouteNotFound", "GET", "/v1/absent"),
        (413, "BodyTooLarge", "POST", POOLS, json.dumps({"name": "x" * 2**20}).encode()),
        (422, "ValidationFailed", "POST", f"{POOLS}?dryrun=true", WEB),
        (422, "ValidationFailed", "POST", POOLS, {"nodePools": {f"p{n}": IDLE for n in range(31)}}),
        (422, "ValidationFailed", "POST", POOLS, WEB | {"options": {"health": {"alarms": ["absent"]}}}),
        (
            422,
            "ValidationFailed",
            "POST",
            POOLS,
            {"nodePools": {"a": IDLE | {"options": None}}, "options": {"health": {"gates": ["absent"]}}},
        ),
        (422, "ValidationFailed", "POST", POOLS, bad),
    ]:
        reply = box.send(*request)
        assert (reply.status, reply.json()["code"], reply.headers["Content-Type"]) == (
            status,
            code,
            "application/problem+json",
        )
    assert {v["field"] for v in reply.json()["violations"]} == {
        "size",
        "instanceType",
        "labels.kubernetes.io/a",
        "volumSize",
    }
    assert (box.get(POOLS)["nodePools"], box.pool_stacks()) == ([], [])
