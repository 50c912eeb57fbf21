"""A small made-up region, and values built from it."""

import hmac
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from poolkeeper.domain.cluster.records import StackRef
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.operation.pool import PoolOperation
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.plan.plan import Plan
from poolkeeper.domain.pool.facts import ControlPlane, Image, InstanceType, Reservation, Subnet, TargetGroup
from poolkeeper.domain.pool.files import Fetched, FileStore, Unreadable
from poolkeeper.domain.pool.options import Options, OptionsInput
from poolkeeper.domain.pool.releases import release_of, series_of
from poolkeeper.domain.pool.requests import ClusterDefaults, PoolRequest
from poolkeeper.domain.resolve.defaults import with_defaults
from poolkeeper.domain.resolve.pool import resolve
from poolkeeper.domain.resolve.resolution import ResolveContext
from poolkeeper.domain.rollout.work import Work
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.limits import check_limits

ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
PLANE = ControlPlane(
    name="demo",
    arn="arn:aws:eks:eu-west-1:111122223333:cluster/demo",
    status="ACTIVE",
    version="1.34",
    endpoint="https://demo.example.invalid",
    certificate_authority="Y2VydGlmaWNhdGU=",
    service_cidr="10.100.0.0/16",
    ipv6=False,
    vpc_id="vpc-1",
    subnet_ids=("subnet-a1", "subnet-a2", "subnet-b1", "subnet-c1", "subnet-af"),
    security_group_id="sg-0123456789abcdef0",
    authentication_mode="API",
    public_endpoint=True,
)
IAM = "arn:aws:iam::111122223333"
STORE = FileStore(bucket="files", key_arn="arn:aws:kms:eu-west-1:111122223333:key/1", salt_key_arn="salt")
FOUNDATION = ClusterFoundation("demo", PLANE, f"{IAM}:instance-profile/nodes", f"{IAM}:role/nodes", files=STORE)
OWN = {"NodeRoleArn": f"{IAM}:role/own", "InstanceProfileArn": f"{IAM}:instance-profile/own", "SecurityGroupId": "sg-f"}
OWN_HOME = replace(FOUNDATION, own=OWN)
SECRET = "arn:aws:secretsmanager:eu-west-1:111122223333:secret:poolkeeper/demo/token-AbCdEf"
TARGETS = "arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup"


def kind(name, architecture="x86_64", accelerator="standard", zones=ZONES, store=False, vcpus=2, **network):
    return InstanceType(
        name, architecture, accelerator, vcpus, 4096 * vcpus, 0, store, True, frozenset(zones), **network
    )


def image(name, architecture="x86_64", version="1.34", size=20, state="available"):
    title = f"amazon-eks-node-al2023-{architecture}-standard-{version}-v20261201"
    return Image(
        name, title, state, architecture, False, "/dev/xvda", size, created_at=datetime(2026, 12, 1, tzinfo=UTC)
    )


@dataclass
class FakeCatalog:
    types: tuple = (
        kind("m5.large"),
        kind("c5.large"),
        kind("m5d.large", store=True),
        kind("m7g.large", "arm64"),
        kind("g5.xlarge", accelerator="nvidia", zones=ZONES[:2], vcpus=4),
        kind("g5g.xlarge", "arm64", "nvidia"),
        kind("t3.medium", interfaces=3, addresses_per_interface=6),
        kind("m4.large", interfaces=2, addresses_per_interface=10, nitro=False),
        kind("c5.9xlarge", vcpus=36, interfaces=8, addresses_per_interface=30),
        kind("hpc7a.96xlarge", vcpus=192, efa_interfaces=2),
        kind("inf2.xlarge", accelerator="neuron", neuron_devices=1, neuron_cores=2),
    )
    images: tuple = (
        image("ami-1"),
        image("ami-2"),
        image("ami-a", "arm64"),
        image("ami-9"),
        image("ami-60", size=60),
        image("ami-135", version="1.35"),
        image("ami-130", version="1.30"),
        image("ami-dead", state="failed"),
        Image(
            "ami-b",
            "bottlerocket-aws-k8s-1.34-x86_64-v1.54.0-5043decc",
            "available",
            "x86_64",
            False,
            "/dev/xvda",
            2,
            {"/dev/xvdb": 20},
        ),
        Image(
            "ami-c",
            "ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261201",
            "available",
            "x86_64",
            False,
            "/dev/sda1",
            20,
        ),
        Image(
            "ami-d",
            "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.12.10",
            "available",
            "x86_64",
            True,
            "/dev/sda1",
            50,
        ),
        Image("ami-e", "golden-2026", "available", "x86_64", False, "/dev/xvda", 20),
        Image("ami-a12", "amazon-eks-node-1.32-v20251103", "available", "x86_64", False, "/dev/xvda", 20),
    )
    recommended: dict = field(
        default_factory=lambda: {
            "x86_64/standard": "ami-1",
            "arm64/standard": "ami-a",
            "x86_64/nvidia": "ami-9",
            "x86_64/neuron": "ami-2",
            "bottlerocket": "ami-b",
            "ubuntu": "ami-c",
            "windows": "ami-d",
        }
    )
    networks: tuple = (
        Subnet("subnet-a1", "vpc-1", ZONES[0], True, 100),
        Subnet("subnet-a2", "vpc-1", ZONES[0], True, 100),
        Subnet("subnet-b1", "vpc-1", ZONES[1], True, 100),
        Subnet("subnet-c1", "vpc-1", ZONES[2], True, 100),
        Subnet("subnet-af", "vpc-1", ZONES[0], False, 100),
        Subnet("subnet-e", "vpc-2", ZONES[0], True, 100),
    )
    tagged_subnets: tuple = ()
    registry_endpoint: bool = False
    tagged_groups: tuple = ()
    present_nodes: tuple = ()

    def instance_types(self, names):
        return {found.name: found for found in self.types if found.name in names}

    def image(self, image_id):
        return next((found for found in self.images if found.id == image_id), None)

    def recommended_image(self, parameter):
        return next((name for part, name in self.recommended.items() if part in parameter), None)

    def releases_like(self, image):
        alike = (one for one in self.images if one.public and series_of(one.name) == series_of(image.name))
        return {release_of(one.name): one for one in alike}

    def subnets(self, ids):
        return {found.id: found for found in self.networks if found.id in ids}

    def security_group_vpcs(self, ids):
        return {name: vpc for name, vpc in {"sg-1": "vpc-1", "sg-2": "vpc-1", "sg-e": "vpc-2"}.items() if name in ids}

    def subnets_for_nodes(self, vpc_id):
        return [found for found in self.networks if found.id in self.tagged_subnets]

    def has_registry_endpoint(self, vpc_id):
        return self.registry_endpoint

    def cluster_tagged_groups(self, plane):
        return {plane.security_group_id, *self.tagged_groups}

    def node_networks(self, groups):
        return [network for network in self.present_nodes if network.groups & set(groups)]

    def has_key_pair(self, name):
        return name == "ops"

    def placement_strategy(self, name):
        return {"near": "cluster", "apart": "spread"}.get(name)

    def reservation(self, reservation_id):
        state = {"cr-1": "active", "cr-b": "active", "cr-e": "expired"}.get(reservation_id)
        return state and Reservation(state, "m5.large", ZONES[0], reservation_id == "cr-b")

    def target_group(self, arn):
        groups = {"web": ("vpc-1", "instance"), "pods": ("vpc-1", "ip"), "far": ("vpc-2", "instance")}
        found = groups.get(arn.split("/")[1])
        return found and TargetGroup(*found)

    def instance_profiles(self, role_arn):
        borrowed = f"{IAM}:instance-profile/eks-{'0' * 36}"
        own = [borrowed, f"{IAM}:instance-profile/mine"]
        return {"mine": own, "unmapped": own, "bare": [borrowed]}.get(role_arn.rpartition("/")[2])

    def access_entry_type(self, eks_name, role_arn):
        return None if role_arn.endswith("unmapped") else "EC2_LINUX"


@dataclass
class FakeFiles:
    secrets: dict = field(default_factory=lambda: {SECRET: b"hunter2"})
    key: bytes = b"key"

    def fetch(self, arn):
        if arn not in self.secrets:
            raise Unreadable(f"{arn} cannot be read")
        return Fetched(":secret:" in arn, self.secrets[arn])

    def salt(self, message):
        return self.key and hmac.new(self.key, message, "sha256").hexdigest()


def resolved(body, current=None, defaults=None, catalog=None, name="web", **changed):
    defaults = parse(ClusterDefaults, defaults or {})
    fields = parse(PoolRequest, body)
    around = ResolveContext(
        "eu-west-1",
        PLANE,
        defaults,
        catalog or FakeCatalog(),
        cluster="demo",
        role_path="/poolkeeper-clusters/",
        allowed_roles=(f"{IAM}:role/team/*",),
        allowed_policies=("arn:aws:iam::aws:policy/CloudWatch*",),
        files=FakeFiles(),
    )
    return resolve(name, fields if current else with_defaults(fields, defaults), current, replace(around, **changed))


def refusals(body, current=None, **changed):
    """What parsing, resolving and AWS's limits say of a plain pool with these fields, or of this change."""
    plain = {"instanceType": "m5.large"} | ({} if body.get("kind") == "karpenter" else {"size": 3})
    try:
        result = resolved(body if current else plain | body, current, **changed)
        violations = result.violations or check_limits(result.spec, FOUNDATION)
    except Invalid as error:
        violations = error.violations
    return [f"{violation.field}: {violation.message}" for violation in violations]


def spec(current=None, **body):
    size = {} if body.get("kind") == "karpenter" else {"size": 3}
    result = resolved(body if current else {**size, "instanceType": "m5.large", **body}, current)
    assert result.spec, result.violations
    return result.spec


def options(**given):
    return Options().overridden(parse(OptionsInput, given))


def operation(before, after, began=1000.0, roll=False, resize=False, **given):
    work = Work(
        before=before,
        after=after,
        before_stack=before and "group",
        after_stack=after and "group",
        stacks=[StackRef(name="group")],
        roll=roll,
        resize=resize,
    )
    return PoolOperation(
        id="01JF3Z00000000000000000000",
        type="update",
        cluster="demo",
        node_pool="web",
        requested_by="test",
        created_at=datetime.fromtimestamp(began, UTC),
        execution_arn="arn:aws:states:eu-west-1:111122223333:execution:update:01JF3Z00000000000000000000",
        options=options(**given),
        plan=Plan(id="plan"),
        work=work,
        epoch_started_at=began,
        began=True,
    )
