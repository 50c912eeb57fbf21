"""What the product generates for AWS and Kubernetes from fixed inputs, as the bytes that it sends.

`python -m tests.stored.generated` writes it into tests/stored/golden. The inputs stand for what users have deployed:
add cases, and leave the existing ones as they are.
"""

import json
from dataclasses import replace
from pathlib import Path

from poolkeeper.domain import names
from poolkeeper.domain.cluster.control_plane import ControlPlaneInput
from poolkeeper.domain.cluster.records import Cluster, StackRef
from poolkeeper.domain.cluster.service_accounts import ServiceAccount
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.files import FileStore
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks import control_plane, karpenter
from poolkeeper.stacks.cluster import cluster_template
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.iam import RoleRules
from poolkeeper.stacks.identity import identity_template
from poolkeeper.stacks.launch import user_data
from poolkeeper.stacks.managed import managed_template, with_first_size
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.template import body_of
from poolkeeper.stacks.workloads import document_access_template, oidc_template, part_name, service_account_template

GOLDEN = Path(__file__).with_name("golden")

ID = "0123456789abcdef0"
IAM = "arn:aws:iam::111122223333"
KEY = "arn:aws:kms:us-east-1:111122223333:key/"
READ_S3 = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess"
FUNCTION_ROLES = f"{IAM}:role/poolkeeper/poolkeeper/*"
STACK = "poolkeeper-demo-web"
BOUNDED = RoleRules(path="/bounded/", boundary_arn=f"{IAM}:policy/boundary", tags={"owner": "platform"})

IPV4 = ControlPlane(
    "demo",
    "arn:aws:eks:us-east-1:111122223333:cluster/demo",
    "ACTIVE",
    "1.34",
    "https://demo.invalid",
    "Y2E=",
    "10.100.0.0/16",
    False,
    f"vpc-{ID}",
    (),
    f"sg-{ID}",
    "API",
    True,
)
IPV6 = replace(IPV4, ipv6=True, service_cidr="fd00:1:2::/108")
HOME = ClusterFoundation(
    "demo",
    IPV4,
    f"{IAM}:instance-profile/nodes",
    f"{IAM}:role/nodes",
    files=FileStore(bucket="poolkeeper-cluster-demo-files", key_arn=f"{KEY}1", salt_key_arn=f"{KEY}2"),
)
IDENTITY_OUTPUTS = {
    "NodeRoleArn": f"{IAM}:role/poolkeeper-clusters/poolkeeper-web",
    "InstanceProfileArn": f"{IAM}:instance-profile/poolkeeper-clusters/poolkeeper-web",
    "SecurityGroupId": "sg-2123456789abcdef0",
}
CLUSTER = Cluster.model_validate(
    {
        "name": "demo",
        "eksName": "demo",
        "account": "111122223333",
        "region": "us-east-1",
        "kubernetesVersion": "1.34",
        "stack": {"name": "poolkeeper-cluster-demo-0123456789"},
        "status": "READY",
        "createdAt": "2026-01-01T00:00:00Z",
        "updatedAt": "2026-01-01T00:00:00Z",
    }
)

# Pools are written as the table holds them.
PLAIN = {
    "name": "web",
    "instanceTypes": ["m5.large"],
    "size": 1,
    "autoscaling": {"enabled": False, "minSize": 1, "maxSize": 1},
    "image": f"ami-{ID}",
    "labels": {},
    "taints": [],
    "tags": {},
    "volumeSize": 50,
    "volumeType": "gp3",
    "volumeEncryption": {},
    "capacityType": "on-demand",
    "subnetIds": [f"subnet-{ID}"],
    "availabilityZones": ["us-east-1a"],
    "privateNetworking": True,
    "securityGroups": [],
    "useInstanceStore": False,
    "architecture": "x86_64",
    "accelerator": "standard",
    "rootDevice": "/dev/xvda",
}
KINDS = ("self-managed", "managed", "karpenter")
ELASTIC = {"enabled": True, "minSize": 0, "maxSize": 9}
BOTTLEROCKET = {"osVolumeSize": 4}
UBUNTU = {"rootDevice": "/dev/sda1"}
WINDOWS = {"rootDevice": "/dev/sda1", "ownRole": True}
FAMILIES = {
    "al2023": {},
    **dict.fromkeys(("bottlerocket", "bottlerocket-fips"), BOTTLEROCKET),
    **dict.fromkeys(("ubuntu2204", "ubuntu2404", "ubuntu2204-pro", "ubuntu2404-pro"), UBUNTU),
    **dict.fromkeys(("ubuntu2604", "ubuntu2604-pro"), UBUNTU),
    **dict.fromkeys(("windows2019", "windows2022", "windows2025"), WINDOWS),
    **dict.fromkeys(("windows2019-full", "windows2022-full", "windows2025-full"), WINDOWS),
}
KUBELET = {
    "labels": {"team": "shop", "example.com/tier": "front"},
    "taints": [{"key": "dedicated", "value": "shop", "effect": "NoSchedule"}, {"key": "a", "effect": "NoExecute"}],
    "maxPods": 20,
    "podLimit": 20,
    "kubelet": {"kubeReserved": {"cpu": "250m", "memory": "1Gi"}, "evictionHard": {"memory.available": "5%"}},
}
# An EC2NodeClass has no field for podPidsLimit, so it goes into a Karpenter pool's user data.
LINUX_KUBELET = {"kubelet": KUBELET["kubelet"] | {"podPidsLimit": 4096}}
SHELL = LINUX_KUBELET | {
    "useInstanceStore": True,
    "ownRole": True,
    "preBootstrapCommands": ["echo ${HOME} 'é'\ndate"],
    "files": [
        {"path": "/etc/motd", "permissions": "0644", "encrypted": False, "digest": "1" * 64},
        {"path": "/etc/token", "permissions": "0600", "encrypted": True, "digest": "0" * 64},
    ],
}
# For each system, a family with everything that goes into its user data.
BOOT_SETTINGS = {
    "al2023": SHELL,
    "bottlerocket": LINUX_KUBELET
    | {
        "useInstanceStore": True,
        "keyName": "ops",
        "bottlerocketSettings": {"motd": 'A "é"', "kernel": {"sysctl": {"vm.max_map_count": "262144"}}},
    },
    "ubuntu2404": SHELL,
    "windows2022": {"preBootstrapCommands": ["Write-Output 'é $env:TEMP'"]},
}
POOLS_OF_ANY_KIND = {
    "mixed": {
        "instanceTypes": ["m5.large", "c5.large"],
        "subnetIds": [f"subnet-{ID}", "subnet-1123456789abcdef0"],
        "availabilityZones": ["us-east-1a", "us-east-1b"],
        "privateNetworking": False,
        "volumeEncryption": {"enabled": False},
    },
    "spot": {"capacityType": "spot", "volumeType": "io2"},
    "arm": {"instanceTypes": ["m7g.large"], "architecture": "arm64"},
    "gpu": {"instanceTypes": ["g5.xlarge"], "accelerator": "nvidia", "autoscaling": ELASTIC},
    "full": KUBELET
    | {
        "autoscaling": ELASTIC,
        "tags": {"cost-centre": "42"},
        "volumeEncryption": {"encryptionKeyARN": f"{KEY}1"},
        "securityGroups": ["sg-1123456789abcdef0"],
        "volumeIops": 4000,
        "volumeThroughput": 250,
        "additionalVolumes": [{"deviceName": "/dev/xvdf", "size": 500, "type": "st1"}],
        "metadataHopLimit": 2,
        "detailedMonitoring": True,
        "placementGroup": "training",
        "capacityReservation": f"cr-{ID}",
    },
    "own-identity": {
        "ownRole": True,
        "nodePolicyArns": [READ_S3],
        "ownSecurityGroup": True,
        "ingress": ["tcp:10.0.0.0/8:80-90", "udp:2001:db8::/32:53"],
    },
    "short-shutdown": {
        "kubelet": {"shutdownGracePeriod": "10s"},
        "impliedKubelet": {"shutdownGracePeriodCriticalPods": "2s"},
    },
    "users-role": {"nodeRoleArn": f"{IAM}:role/mine", "instanceProfileArn": f"{IAM}:instance-profile/mine"},
}
POOLS_WITH_A_GROUP = {
    "efa": {"instanceTypes": ["p5.48xlarge"], "efa": True, "efaInterfaces": 32, "ownSecurityGroup": True},
    "efa-not-on-first-card": {
        "efa": True,
        "efaInterfaces": 1,
        "networkInterfaces": [{"card": 0, "device": 0, "type": "interface"}, {"card": 1, "device": 1, "type": "efa"}],
        "ownSecurityGroup": True,
    },
    "built-in-autoscaler": {"autoscaling": ELASTIC | {"builtIn": {}}},
    "key-and-open-reservation": {"keyName": "ops", "capacityReservation": "open"},
}
POOLS_BY_KIND = {
    "self-managed": POOLS_WITH_A_GROUP
    | {
        "awkward-tag": {"tags": {"note": '${AWS::AccountId} "é"'}},
        "spot-price": {"capacityType": "spot", "spotPrice": "0.05"},
        "target-group": {
            "targetGroupArns": [f"arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/{ID[:16]}"]
        },
    },
    "managed": POOLS_WITH_A_GROUP,
    "karpenter": {
        "tuned": {
            "karpenter": {
                "requirements": [{"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["4"]}],
                "limits": {"cpu": "100"},
                "weight": 10,
                "disruption": {"consolidateAfter": "5m", "budgets": [{"nodes": "2"}]},
                "expireAfter": "720h",
            }
        }
    },
}
CONTROL_PLANES = {
    "new-vpc": {"vpc": {"availabilityZones": ["us-east-1a", "us-east-1b", "us-east-1c"]}},
    "nat-per-zone": {
        "vpc": {"cidr": "10.8.0.0/20", "availabilityZones": ["us-east-1a", "us-east-1b"], "natGateways": "per-zone"},
        "publicAccessCidrs": ["192.0.2.0/24"],
    },
    "users-subnets": {
        "subnetIds": [f"subnet-{ID}", "subnet-1123456789abcdef0"],
        "securityGroupIds": [f"sg-{ID}"],
        "publicAccess": False,
        "logging": ["audit", "api"],
        "serviceCidr": "172.20.0.0/16",
        "secretsKeyArn": f"{KEY}1",
        "tags": {"cost-centre": "42"},
    },
}
RIGHTS = {
    "policyArns": [READ_S3],
    "policy": {"Statement": [{"Effect": "Allow", "Action": "sqs:ListQueues", "Resource": "*"}]},
    "tags": {"team": "shop"},
}
SERVICE_ACCOUNTS = {
    "irsa": {"type": "irsa"} | RIGHTS,
    "pod-identity": {"type": "pod-identity"} | RIGHTS,
    "pod-identity-users-role": {"type": "pod-identity", "roleArn": f"{IAM}:role/mine"},
}


def pools(kind):
    """Each case's name, its spec, and the cluster that it is in."""
    cases = {family: fields | {"imageFamily": family} for family, fields in FAMILIES.items()}
    cases |= {f"{family}-settings": cases[family] | KUBELET | fields for family, fields in BOOT_SETTINGS.items()}
    cases |= {f"{family}-ipv6": cases[family] for family in ("al2023", "bottlerocket", "ubuntu2404")}
    for name, fields in (cases | POOLS_OF_ANY_KIND | POOLS_BY_KIND[kind]).items():
        home = replace(HOME, control_plane=IPV6) if name.endswith("-ipv6") else HOME
        yield name, PoolSpec.model_validate(PLAIN | fields | {"kind": kind}), home


def pool_files():
    """Stacks are serialised by `body_of`, and Kubernetes objects by `json.dumps`, as when they are sent."""
    for name, spec, home in pools("self-managed"):
        if identity := identity_template(spec, home):
            yield f"identity/{name}.json", body_of(identity)
        home = replace(home, own=IDENTITY_OUTPUTS)
        yield f"self-managed/{name}.json", body_of(pool_template(STACK, spec, spec.bounds, home))
        if name in BOOT_SETTINGS or name.endswith(("-settings", "-ipv6")):
            yield f"user-data/{name}.txt", user_data(spec, home).decode()
        if name == "full":
            yield "self-managed/full-repaired.json", body_of(pool_template(STACK, spec, spec.bounds, home, "Repaired"))
    for name, spec, home in pools("managed"):
        template = managed_template(STACK, spec, spec.bounds, replace(home, own=IDENTITY_OUTPUTS))
        yield f"managed/{name}.json", body_of(template)
        if name == "al2023":
            yield "managed/al2023-at-creation.json", body_of(with_first_size(template))
    for name, spec, home in pools("karpenter"):
        objects = [
            karpenter.node_class("web", spec, replace(home, own=IDENTITY_OUTPUTS)),
            karpenter.node_pool("web", spec, "demo", "free"),
        ]
        if name in ("full", "tuned"):
            owner = StackRef(name="web", id="00000000-0000-0000-0000-000000000001", kind="karpenter")
            objects += [karpenter.node_pool("web", spec, "demo", pace) for pace in ("held", "closed")]
            objects.append(karpenter.node_claim("web-1", owner, spec, "us-east-1a", {"cpu": "500m"}, {}))
        yield f"karpenter/{name}.jsonl", "".join(json.dumps(each) + "\n" for each in objects)
    hashes = (f"{kind}/{name} {spec.config_hash}\n" for kind in KINDS for name, spec, _ in pools(kind))
    yield "config-hashes.txt", "".join(hashes)


def cluster_files():
    clusters = {
        "ipv4": (IPV4, RoleRules(), False),
        "ipv6": (IPV6, RoleRules(), False),
        "bounded-with-encrypted-files": (IPV4, BOUNDED, True),
    }
    for name, (plane, rules, encrypted) in clusters.items():
        template = cluster_template("demo", plane, FUNCTION_ROLES, rules, encrypted_files=encrypted)
        yield f"cluster/{name}.json", body_of(template)
    for name, fields in CONTROL_PLANES.items():
        asked = ControlPlaneInput.model_validate(fields).normalised()
        template = control_plane.control_plane_template(CLUSTER, asked, "1.34", "aws", RoleRules())
        yield f"control-plane/{name}.json", body_of(template)
    issuer = "oidc.eks.us-east-1.amazonaws.com/id/ABC"
    for name, fields in SERVICE_ACCOUNTS.items():
        account = ServiceAccount.model_validate({"name": "web", "namespace": "shop"} | fields)
        template = service_account_template("demo", "demo", account, f"{IAM}:oidc-provider/{issuer}", BOUNDED)
        yield f"service-account/{name}.json", body_of(template)
    yield "cluster/oidc-provider.json", body_of(oidc_template("demo", f"https://{issuer}"))
    yield "cluster/document-access.json", body_of(document_access_template("demo", IPV4, FUNCTION_ROLES, RoleRules()))


def stack_names():
    operation = "01JF3Z0000000000000000000A"
    found = [
        names.cluster_stack_name("poolkeeper", "demo", "demo_eks"),
        control_plane.stack_name(CLUSTER),
        names.group_name("demo", "web", operation),
        names.node_group_name(names.group_name("long_cluster" * 5, "long-pool" * 5, operation)),
        names.identity_stack_name("demo", "web", operation),
        part_name("workload", "demo/shop/web", "poolkeeper", "demo"),
    ]
    return "".join(f"{name}\n" for name in found)


def generate():
    """The bytes of each golden file, by its path in the folder."""
    texts = dict([*pool_files(), *cluster_files(), ("stack-names.txt", stack_names())])
    return {name: text.encode() for name, text in texts.items()}


def golden_files():
    return {file.relative_to(GOLDEN).as_posix() for file in GOLDEN.rglob("*") if file.is_file()}


if __name__ == "__main__":
    generated = generate()
    for name in golden_files() - generated.keys():
        (GOLDEN / name).unlink()
    for name, data in generated.items():
        (GOLDEN / name).parent.mkdir(parents=True, exist_ok=True)
        (GOLDEN / name).write_bytes(data)
