"""A document's service accounts and manifests: what is refused, their order, and the roles' trust."""

import pytest
from pydantic import TypeAdapter, ValidationError

from poolkeeper.domain.cluster.manifests import Manifests, differences
from poolkeeper.domain.cluster.service_accounts import ServiceAccount, ServiceAccounts
from poolkeeper.services.clusters.tasks.manifests import in_order
from poolkeeper.stacks.iam import RoleRules
from poolkeeper.stacks.workloads import part_name, service_account_template

ROLE = "arn:aws:iam::111122223333:role/shop"
PROVIDER = "arn:aws:iam::111122223333:oidc-provider/oidc.eks.eu-west-1.amazonaws.com/id/ABC"
READ = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}


def having(**statement):
    return [{"name": "web", "policy": {"Statement": [READ | statement]}}]


def thing(kind, name="web", **more):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}} | more


@pytest.mark.parametrize(
    ("accounts", "complaint"),
    [
        ([{"name": "web"}, {"name": "web", "namespace": "default"}], "names default/web twice"),
        ([{"name": "Web"}], "lower-case"),
        ([{"name": "web", "roleArn": ROLE, "policy": {"Statement": READ}}], "never changes a role of yours"),
        ([{"name": "web", "annotations": {"eks.amazonaws.com/role-arn": ROLE}}], "use roleArn"),
        ([{"name": "web", "tags": {"poolkeeper.io/pool": "payments"}}], "reserved"),
        (having(Resource={"Fn::ImportValue": "secret"}), "plain text"),
        (having(Condition={"StringEquals": {"Ref": "AWS::StackId"}}), "plain text"),
        (having(Resource="{{resolve:secretsmanager:db}}"), "would expand"),
        (having(Principal="*"), "may have only"),
        (having(NotAction="iam:*"), "one of Action and NotAction"),
        (having(Resource="x" * 10_240), "IAM allows 10240"),
    ],
)
def test_a_service_account_is_refused_with_the_cause(accounts, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TypeAdapter(ServiceAccounts).validate_python(accounts)


@pytest.mark.parametrize(
    ("manifests", "complaint"),
    [
        (
            [thing("ConfigMap"), thing("ConfigMap", metadata={"name": "web", "namespace": "default"})],
            "ConfigMap web twice",
        ),
        ([thing("Secret", stringData={"password": "x"})], "Secret with content"),
        ([thing("List")], "one by one"),
        ([thing("ConfigMap", name="../secrets/a")], "needs its metadata.name"),
        ([thing("ConfigMap", apiVersion="v1/../../apis")], "needs its apiVersion"),
        ([thing("ConfigMap", metadata=None)], "needs its metadata.name"),
        ([thing("ConfigMap", metadata={"name": "web", "resourceVersion": "1"})], "the API server sets"),
        ([thing("ConfigMap", data={"a": "x" * 300_000})], "the limit is 262144"),
    ],
)
def test_a_manifest_is_refused_with_the_cause(manifests, complaint):
    with pytest.raises(ValidationError, match=complaint):
        TypeAdapter(Manifests).validate_python(manifests)


def test_what_others_refer_to_is_applied_first_and_webhooks_last():
    kinds = ["CustomResourceDefinition", "Role", "RoleBinding", "Deployment", "ValidatingWebhookConfiguration"]
    assert [one["kind"] for one in in_order(map(thing, reversed(kinds)))] == kinds


def test_what_the_server_keeps_is_no_difference():
    live = thing("Job", metadata={"name": "web", "resourceVersion": "1"}, status={"active": 1}, spec={"a": [1, 2]})
    assert differences(live, thing("Job", spec={"a": [1, 3]})) == [(".spec.a[1]", 2, 3)]


def trust_of(**fields):
    account = ServiceAccount.model_validate({"name": "web", "namespace": "shop", **fields})
    template = service_account_template("demo", "demo-eks", account, PROVIDER, RoleRules())
    [statement] = template["Resources"]["Role"]["Properties"]["AssumeRolePolicyDocument"]["Statement"]
    return statement["Principal"], statement["Condition"]["StringEquals"]


def test_a_role_trusts_only_its_own_service_account():
    issuer = "oidc.eks.eu-west-1.amazonaws.com/id/ABC"
    assert trust_of() == (
        {"Federated": PROVIDER},
        {f"{issuer}:sub": "system:serviceaccount:shop:web", f"{issuer}:aud": "sts.amazonaws.com"},
    )
    assert trust_of(type="pod-identity") == (
        {"Service": "pods.eks.amazonaws.com"},
        {
            "aws:RequestTag/eks-cluster-name": "demo-eks",
            "aws:RequestTag/kubernetes-namespace": "shop",
            "aws:RequestTag/kubernetes-service-account": "web",
        },
    )


def test_names_that_read_alike_get_stacks_of_their_own():
    assert part_name("workload", "demo/a-b/c") != part_name("workload", "demo/a/b-c")
    assert len(part_name("workload", "x" * 260)) <= 128
