"""Registering and forgetting clusters."""

import json
import subprocess

from tests.support.accounts import Account
from tests.support.box import CLUSTER
from tests.support.waiting import until

SECOND = "/v1/clusters/second"


def test_a_cluster_in_another_region_is_registered_narrowly_used_and_forgotten(box, cli):
    kubeconfig = box.control("POST", "/clusters", {"name": "eks-2", "region": "eu-west-1"})["kubeconfig"]
    request = {"region": "eu-west-1", "eksName": "eks-2", "defaults": {"instanceType": "c5.large", "volumeSize": 70}}
    register = "cluster register second --region eu-west-1 --eks-name eks-2 -f - -o json"
    first = f"{SECOND}/operations/{cli(register, stdin=json.dumps({'defaults': request['defaults']}))['id']}"
    assert [event["type"] for event in box.events(first)] == ["Accepted", "AdminBorrowed", "AdminReturned", "Succeeded"]
    assert [cluster["name"] for cluster in box.get("/v1/clusters")["clusters"]] == ["demo", "second"]

    # No stack event reaches us from that region, so this finishes by the poll alone.
    box.do("POST", f"{SECOND}/nodepools", {"name": "web", "size": 1})
    pool = box.get(f"{SECOND}/nodepools/web")
    assert (pool["instanceType"], pool["volumeSize"], pool["readyNodes"]) == ("c5.large", 70, 1)
    assert box.api("DELETE", SECOND)[1]["code"] == "ClusterHasNodePools"

    def events_check():
        return next(each for each in box.api("POST", f"{SECOND}/check")[1]["checks"] if each["name"] == "events")

    assert "by polling" in events_check()["message"]
    home = {"HomeAccountId": "123456789012", "HomeRegion": "us-east-1"}
    Account(box, "123456789012", "eu-west-1").deploy("forwarding", "templates/target-account.yaml", **home)
    assert "no stack event has arrived" in events_check()["message"]
    box.do("DELETE", f"{SECOND}/nodepools/web")
    until(lambda: events_check()["status"] == "passed", "a forwarded event")

    box.do("PUT", SECOND, {"region": "eu-west-1"})
    assert cli("cluster get second -o json")["defaults"] == request["defaults"]
    unknown = {"image": "ami-0", "subnetIds": ["subnet-0"], "images": [{"image": "ami-1"}]}
    violations = box.api("PUT", SECOND, request | {"defaults": unknown})[1]["violations"]
    assert {v["field"] for v in violations} == {"defaults.image", "defaults.subnetIds", "defaults.images[0].image"}

    stack = box.get(SECOND)["stackId"]
    assert (box.api("DELETE", SECOND)[0], box.api("GET", SECOND)[0]) == (204, 404)
    again = box.start("PUT", SECOND, request)
    box.wait(again)
    assert (box.get(SECOND)["stackId"], box.events(again, "AdminBorrowed")) == (stack, [])
    cli("cluster forget second --yes")
    assert "second" not in cli("cluster list")

    command = [box.info["kubectl"], f"--kubeconfig={kubeconfig}", "get", "clusterrole", "poolkeeper", "-o", "json"]
    rules = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["rules"]
    assert not {"*", "secrets"} & {word for rule in rules for word in rule["resources"] + rule["verbs"]}


def test_the_keys_for_encrypted_files_stay_once_they_are_made(box):
    assert box.get(CLUSTER)["encryptedFiles"]
    status, problem = box.api("PUT", f"{CLUSTER}?dryRun=true", {"region": "us-east-1", "encryptedFiles": False})
    assert (status, problem["violations"][0]["field"]) == (422, "encryptedFiles")
    plans = [
        box.api("PUT", f"{CLUSTER}?dryRun=true", {"region": "us-east-1", **more})[1]["plan"]
        for more in ({}, {"encryptedFiles": True})
    ]
    assert plans[0]["id"] == plans[1]["id"]


def test_borrowed_admin_is_given_back(box):
    role = box.get(CLUSTER)["accessRoleArn"]
    assert (
        box.aws("eks").list_associated_access_policies(clusterName="demo", principalArn=role)[
            "associatedAccessPolicies"
        ]
        == []
    )


def test_a_cluster_that_cannot_be_used_is_refused_with_the_remedy(box):
    subnets = box.aws("eks").describe_cluster(name="demo")["cluster"]["resourcesVpcConfig"]["subnetIds"]
    box.aws("eks").create_cluster(
        name="old", roleArn="arn:aws:iam::123456789012:role/eks", resourcesVpcConfig={"subnetIds": subnets}
    )
    for name, words in {"old": "authenticationMode=API_AND_CONFIG_MAP", "absent": "EKS has no cluster absent"}.items():
        status, problem = box.api("PUT", f"/v1/clusters/{name}", {"region": "us-east-1"})
        assert (status, words in problem["detail"]) == (422, True)
        assert box.api("GET", f"/v1/clusters/{name}")[0] == 404
