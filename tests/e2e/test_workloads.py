"""A document's service accounts and manifests."""

import json

import pytest
import urllib3

from tests.support.box import CLUSTER, running_box
from tests.support.waiting import until
from tests.support.workloads import deployment

IAM = "arn:aws:iam::123456789012"
S3 = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
QUEUES = {"Statement": [{"Effect": "Allow", "Action": "sqs:SendMessage", "Resource": "*"}]}
ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
ACCOUNTS = [
    {"name": "web", "namespace": "shop", "policyArns": [S3], "labels": {"team": "shop"}},
    {"name": "worker", "namespace": "jobs", "type": "pod-identity", "policy": QUEUES},
    {"name": "theirs", "roleArn": f"{IAM}:role/theirs"},
]


def thing(api_version, kind, name, namespace=None, **more):
    metadata = {"name": name} | ({"namespace": namespace} if namespace else {})
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **more}


SCHEMA = {"type": "object", "properties": {"spec": {"type": "object", "properties": {"size": {"type": "integer"}}}}}
DEFINITION = {
    "group": "example.com",
    "scope": "Namespaced",
    "names": {"kind": "Widget", "plural": "widgets"},
    "versions": [{"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": SCHEMA}}],
}
# In the worst order.
MANIFESTS = [
    thing("example.com/v1", "Widget", "big", "tools", spec={"size": 3}),
    thing("v1", "ConfigMap", "settings", "tools", data={"colour": "red"}),
    thing("v1", "ConfigMap", "found", data={"ours": "1"}),
    thing("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.example.com", spec=DEFINITION),
    thing("v1", "Namespace", "tools"),
]
SETTINGS = "/api/v1/namespaces/tools/configmaps/settings"


def document(**sections):
    return {"name": "demo", **sections}


def plan(box, body):
    status, reply = box.api("POST", f"{CLUSTER}/plan", body)
    assert status == 200, reply
    return reply["plan"]


def changes(box, body):
    return {change["field"]: (change.get("from"), change.get("to")) for change in plan(box, body)["changes"]}


def refusals(box, body):
    status, reply = box.api("POST", f"{CLUSTER}/apply", body)
    assert status == 422, reply
    return {violation["field"]: violation["message"] for violation in reply["violations"]}


def exists(box, path):
    return urllib3.request("GET", box.kube.url + path).status == 200


def accounts(box):
    return {account["name"]: account for account in box.get(f"{CLUSTER}/serviceaccounts")["serviceAccounts"]}


def role_of(box, name):
    return box.aws("iam").get_role(RoleName=accounts(box)[name]["effectiveRoleArn"].rpartition("/")[2])["Role"]


def test_both_sections_are_refused_until_the_deployment_opts_in(box):
    found = refusals(box, document(serviceAccounts=ACCOUNTS, manifests=MANIFESTS))
    assert found.keys() == {"serviceAccounts", "manifests"}
    assert all("DocumentRights" in message for message in found.values())
    status, problem = box.api("POST", f"{CLUSTER}/decommission", {"confirm": "demo"})
    assert (status, "DecommissionClusters=true" in problem["detail"]) == (422, True)


@pytest.fixture(scope="module")
def admin_sandbox(tmp_path_factory):
    rights = {"DocumentRights": "cluster-admin", "WorkloadBoundary": "workloads", "DecommissionClusters": "true"}
    with running_box(tmp_path_factory.mktemp("sandbox"), **rights) as box:
        limit = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:Get*", "Resource": "*"}]}
        box.aws("iam").create_policy(PolicyName="workloads", PolicyDocument=json.dumps(limit))
        yield box


@pytest.fixture
def admin_box(admin_sandbox):
    """With cluster demo registered, also after a test has decommissioned it."""
    if admin_sandbox.api("GET", CLUSTER)[0] == 404:
        admin_sandbox.do("PUT", CLUSTER, {"region": admin_sandbox.info["region"]})
    return admin_sandbox


def test_a_document_takes_nothing_away_that_it_did_not_put_there(admin_box):
    box, kube, shop = admin_box, admin_box.kube.call, "/apis/apps/v1/namespaces/default/deployments/shop"
    box.do("POST", f"{CLUSTER}/apply", document(manifests=[*MANIFESTS, deployment("shop", 6)]))
    kube("POST", "/apis/example.com/v1/namespaces/tools/widgets", thing("example.com/v1", "Widget", "theirs"))

    handed_over = deployment("shop", 6)
    del handed_over["spec"]["replicas"]
    pruning = document(manifests=[handed_over], prune=True)
    kept = [warning["message"] for warning in plan(box, pruning)["warnings"] if warning["code"] == "ManifestKept"]
    assert ["tools/theirs" in message for message in kept] == [True, True]
    box.do("POST", f"{CLUSTER}/apply/prune", pruning)
    assert kube("GET", shop)["spec"]["replicas"] == 6
    widgets = kube("GET", "/apis/example.com/v1/namespaces/tools/widgets")["items"]
    assert ([widget["metadata"]["name"] for widget in widgets], exists(box, SETTINGS)) == (["theirs"], False)

    kube("PATCH", f"{shop}/scale", {"spec": {"replicas": 9}})
    handed_over["metadata"]["labels"] = {"release": "2"}
    box.do("POST", f"{CLUSTER}/apply", document(manifests=[handed_over]))
    assert kube("GET", shop)["spec"]["replicas"] == 9

    # The next test needs the cluster as this one found it.
    box.do("POST", f"{CLUSTER}/apply/prune", document(manifests=[], prune=True))
    kept = "/api/v1/namespaces/tools", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com"
    for path in kept:
        kube("DELETE", path)
    until(lambda: not any(exists(box, path) for path in kept), "the namespace and the definition to go")


def test_they_are_made_changed_mended_pruned_and_decommissioned(admin_box):
    box, iam, eks, kube = admin_box, admin_box.aws("iam"), admin_box.aws("eks"), admin_box.kube.call
    kube("POST", "/api/v1/namespaces/default/configmaps", thing("v1", "ConfigMap", "found", data={"theirs": "1"}))
    kube("POST", "/api/v1/namespaces/default/serviceaccounts", thing("v1", "ServiceAccount", "theirs"))
    first = document(serviceAccounts=ACCOUNTS, manifests=MANIFESTS)
    warned = {warning["code"] for warning in plan(box, first)["warnings"]}
    assert warned == {"CreatesOidcProvider", "ManifestsNotTried"}
    box.do("POST", f"{CLUSTER}/apply", first)

    [provider] = iam.list_open_id_connect_providers()["OpenIDConnectProviderList"]
    web = role_of(box, "web")
    assert web["AssumeRolePolicyDocument"]["Statement"][0]["Principal"] == {"Federated": provider["Arn"]}
    assert web["PermissionsBoundary"]["PermissionsBoundaryArn"] == f"{IAM}:policy/workloads"
    marks = kube("GET", "/api/v1/namespaces/shop/serviceaccounts/web")["metadata"]
    assert (marks["annotations"], marks["labels"]) == ({ROLE_ANNOTATION: web["Arn"]}, {"team": "shop"})
    [association] = eks.list_pod_identity_associations(clusterName="demo")["associations"]
    association = eks.describe_pod_identity_association(clusterName="demo", associationId=association["associationId"])
    assert association["association"]["roleArn"] == role_of(box, "worker")["Arn"]
    assert [account["status"] for account in accounts(box).values()] == ["READY"] * 3
    assert kube("GET", "/apis/example.com/v1/namespaces/tools/widgets/big")["spec"] == {"size": 3}
    assert changes(box, first) == {}

    # The API server judges a plan, and nobody gets a role by naming it.
    bad = document(
        manifests=[*MANIFESTS[1:], thing("example.com/v1", "Widget", "big", "tools", spec={"sise": 3})],
        serviceAccounts=[{"name": "web", "type": "pod-identity", "roleArn": f"{IAM}:role/admin"}],
    )
    found = refusals(box, bad)
    assert "sise" in found["manifests[4]"]
    assert "AllowedWorkloadRoles" in found["serviceAccounts[0].roleArn"]
    kube("POST", "/api/v1/namespaces/default/configmaps", thing("v1", "ConfigMap", "private", data={"pin": "4711"}))
    assert "4711" not in json.dumps(
        plan(box, document(manifests=[thing("v1", "ConfigMap", "private", data={"pin": ""})]))
    )

    # Changes by hand are undone, and one service account's failure stops neither the other nor the manifests.
    kube("PATCH", SETTINGS, {"data": {"colour": "blue"}})
    kube("DELETE", "/api/v1/namespaces/jobs/serviceaccounts/worker")
    broken = {"name": "broken", "policyArns": [f"{IAM}:policy/missing"]}
    second = first | {"serviceAccounts": [ACCOUNTS[0] | {"type": "pod-identity"}, *ACCOUNTS[1:], broken]}
    planned = changes(box, second)
    assert planned["manifests[ConfigMap tools/settings].data.colour"] == ("blue", "red")
    assert planned["serviceAccounts[jobs/worker].object"] == (None, "created")
    assert planned["serviceAccounts[shop/web].type"] == ("irsa", "pod-identity")
    assert kube("GET", SETTINGS)["data"] == {"colour": "blue"}
    failed = box.do("POST", f"{CLUSTER}/apply", second, expect="FAILED")
    assert "default/broken" in failed["statusMessage"]
    assert {name: account["status"] for name, account in accounts(box).items() if account["status"] != "READY"} == {
        "broken": "ERROR"
    }
    assert kube("GET", SETTINGS)["data"] == {"colour": "red"}
    assert exists(box, "/api/v1/namespaces/jobs/serviceaccounts/worker")
    assert "annotations" not in kube("GET", "/api/v1/namespaces/shop/serviceaccounts/web")["metadata"]
    assert role_of(box, "web")["Arn"] == web["Arn"]

    # A namespace or a definition would take what the document still has with it.
    for without, held in ((MANIFESTS[:4], "tools/big"), ([*MANIFESTS[:3], MANIFESTS[4]], "Widget")):
        status, problem = box.api("POST", f"{CLUSTER}/apply/prune", document(manifests=without, prune=True))
        assert (status, held in problem["detail"]) == (422, True)

    # Only prune removes, and only what we made. The failed one is mended on the way.
    third = document(serviceAccounts=[{"name": "broken", "policyArns": [S3]}], manifests=[])
    assert {"ServiceAccountNotInDocument", "ManifestNotInDocument"} <= {w["code"] for w in plan(box, third)["warnings"]}
    box.do("POST", f"{CLUSTER}/apply/prune", third | {"prune": True})
    assert {name: account["status"] for name, account in accounts(box).items()} == {"broken": "READY"}
    assert eks.list_pod_identity_associations(clusterName="demo")["associations"] == []
    assert "annotations" not in kube("GET", "/api/v1/namespaces/default/serviceaccounts/theirs")["metadata"]
    assert kube("GET", "/api/v1/namespaces/default/configmaps/found")["data"] == {"theirs": "1", "ours": "1"}
    gone = ("/api/v1/namespaces/tools", "/apis/example.com/v1/widgets", "/api/v1/namespaces/shop/serviceaccounts/web")
    gone += ("/api/v1/namespaces/jobs/serviceaccounts/worker",)  # which has no field of ours
    assert [path for path in gone if exists(box, path)] == []

    box.do("POST", f"{CLUSTER}/decommission", {"confirm": "demo"})
    assert iam.list_open_id_connect_providers()["OpenIDConnectProviderList"] == []
    assert iam.list_roles(PathPrefix="/poolkeeper-clusters/")["Roles"] == []
    assert not exists(box, "/api/v1/namespaces/default/serviceaccounts/broken")
