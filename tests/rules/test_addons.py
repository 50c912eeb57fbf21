"""What a plan says of add-ons: their versions, where each gets its rights, and whose health is awaited."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError

from poolkeeper.domain.cluster.addons import Addon, AddonOffer
from poolkeeper.domain.errors import Invalid
from tests.support.samples import IAM

DRIVER, AGENT, ACCOUNT = "aws-ebs-csi-driver", "eks-pod-identity-agent", "ebs-csi-controller-sa"
POLICY = "arn:aws:iam::aws:policy/service-role/AmazonEBSCSIDriverPolicy"
VERSIONS = ("v1.21.0", "v1.20.4", "v1.20.1", "v1.19.6", "v1.18.0")
MINE = {"serviceAccount": ACCOUNT, "roleArn": f"{IAM}:role/teams/ebs"}


@pytest.fixture
def eks(world):
    def offer(name, version):
        return AddonOffer(VERSIONS, VERSIONS[0], frozenset(VERSIONS if name in (DRIVER, "vpc-cni", "other") else ()))

    eks = SimpleNamespace(installed={}, associated={}, offer=offer)
    eks.addons, eks.pod_identities = lambda: eks.installed, lambda addon: eks.associated
    eks.recommended_policies = lambda name, version: {ACCOUNT: [POLICY]} if name == DRIVER else {}
    world.aws.upgrades = lambda cluster: eks
    deploy(world, manage_clusters=True, workload_boundary="workloads", allowed_workload_roles=[f"{IAM}:role/teams/*"])
    return eks


def deploy(world, **parameters):
    world.context.settings = world.context.settings.model_copy(update=parameters)


def changes(world, addons, **more):
    plan = world.plan("apply", name="demo", addons=addons, **more)
    return {change.field.removeprefix("addons."): change.after for change in plan.changes}


def refusal(world, addons):
    with pytest.raises(Invalid) as refused:
        changes(world, addons)
    [violation] = refused.value.violations
    return f"{violation.field} {violation.message}"


def test_a_new_addon_that_calls_aws_gets_the_recommended_role_and_the_agent_first(world, eks):
    pools = {"web": {"size": 1, "instanceType": "m5.large"}}
    plan = world.plan("apply", name="demo", addons={DRIVER: "default"}, nodePools=pools)
    assert [task.key for task in plan.tasks] == ["addons", "create/web", "addons/health"]
    assert plan.steps[0] == f"Set add-ons {AGENT}, {DRIVER}"
    assert changes(world, {DRIVER: "default"})[f"{DRIVER}.podIdentity"] == [
        {"serviceAccount": ACCOUNT, "policyArns": [POLICY]}
    ]


def test_without_a_boundary_it_is_refused_until_its_rights_are_named(world, eks):
    deploy(world, workload_boundary="")
    assert "WorkloadBoundary" in refusal(world, {DRIVER: "default"})
    for rights in ({"rights": "elsewhere"}, {"roleArn": f"{IAM}:role/AmazonEKS_EBS"}, {"podIdentity": [MINE]}):
        assert DRIVER in changes(world, {DRIVER: rights})
    assert changes(world, {"vpc-cni": "default"}) == {"vpc-cni": VERSIONS[0]}


@pytest.mark.parametrize(
    ("addon", "told"),
    [
        ({"other": "default"}, "EKS recommends no policies"),
        ({DRIVER: {"roleArn": f"{IAM}:role/admin"}}, "AllowedWorkloadRoles"),
        ({DRIVER: {"podIdentity": [MINE | {"roleArn": f"{IAM}:role/AmazonEKSAdmin"}]}}, "AllowedWorkloadRoles"),
        ({DRIVER: {"podIdentity": [MINE], "rights": "recommended"}}, "only one of"),
        ({DRIVER: {"podIdentity": [MINE, MINE]}}, "twice"),
        ({DRIVER: {"podIdentity": [{"serviceAccount": ACCOUNT}]}}, "either roleArn"),
        ({DRIVER: {"configurations": {}}}, "the nearest is configuration"),
        ({"coredns": {"configuration": {"corefile": "x" * 40_000}}}, "the limit is 32768"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(world, eks, addon, told):
    assert told in refusal(world, addon)


def test_an_installed_addon_keeps_what_the_document_leaves_out(world, eks):
    eks.installed = {DRIVER: Addon("v1.20.1", "ACTIVE", configuration='{"a": 1, "b": 2}'), AGENT: Addon("v1", "ACTIVE")}
    eks.associated = {ACCOUNT: MINE["roleArn"]}
    assert changes(world, {DRIVER: "default"}) == {}
    assert changes(world, {DRIVER: {"configuration": {"b": 2, "a": 1}, "podIdentity": [MINE]}}) == {}
    assert changes(world, {DRIVER: {"configuration": {}}}) == {f"{DRIVER}.configuration": {}}
    by_token = changes(world, {DRIVER: {"roleArn": MINE["roleArn"]}})
    assert by_token == {f"{DRIVER}.roleArn": MINE["roleArn"], f"{DRIVER}.podIdentity": []}


def test_a_degraded_addon_is_named_and_a_new_version_does_not_answer_for_it(world, eks):
    eks.installed = {"coredns": Addon("v1.20.1", "DEGRADED", "too few replicas")}
    [warning] = world.plan("apply", name="demo", addons={"coredns": "default"}).warnings
    assert "too few replicas" in warning.message
    assert [task.key for task in world.plan("apply", name="demo", addons={"coredns": "v1.21.0"}).tasks] == ["addons"]


def test_the_vpc_cni_moves_one_minor_version_at_a_time(world, eks):
    eks.installed, asked = {"vpc-cni": Addon("v1.18.0", "ACTIVE")}, []

    def update(name, version, settings, token):
        eks.installed[name] = Addon(version, "ACTIVE")
        asked.append(version)
        return version

    eks.addon, eks.update_addon, eks.progress = eks.installed.get, update, lambda *update: ("Successful", "")
    world.do("apply", name="demo", addons={"vpc-cni": "v1.21.0"})
    assert asked == ["v1.19.6", "v1.20.4", "v1.21.0"]
    assert world.store.cluster("demo").applied.addons == {"vpc-cni": "v1.21.0"}


def installing(eks, refusals):
    """EKS refuses that many calls as it does before IAM has spread a new role."""
    sent, left = [], iter(range(refusals))

    def create(name, version, settings, token):
        if next(left, None) is not None:
            error = {"Code": "InvalidParameterException", "Message": "Role provided in the request does not exist."}
            raise ClientError({"Error": error}, "CreateAddon")
        eks.installed[name] = Addon(version, "ACTIVE")
        sent.append(settings)

    eks.installed[AGENT], eks.addon, eks.create_addon = Addon("v1", "ACTIVE"), eks.installed.get, create
    return sent


def test_a_role_that_iam_has_not_spread_yet_is_offered_to_eks_again(world, eks):
    installing(eks, refusals=3)
    world.do("apply", name="demo", addons={DRIVER: {"podIdentity": [MINE]}})


def test_a_role_that_never_comes_fails_the_apply_with_the_words_of_eks(world, eks):
    installing(eks, refusals=10_000)
    apply = world.start("apply", name="demo", addons={DRIVER: {"podIdentity": [MINE]}})
    assert "does not exist" in world.finish(apply, "FAILED", seconds=600).status_message


def test_configuration_values_reach_eks_as_they_were_written(world, eks):
    sent, values = installing(eks, refusals=0), {"ratio": 0.5, "limits": None, "snake_case": {"on": True, "none": []}}
    world.do("apply", name="demo", addons={"coredns": {"configuration": values}})
    assert sent[0].configuration == values == world.store.cluster("demo").applied.addons["coredns"].configuration
