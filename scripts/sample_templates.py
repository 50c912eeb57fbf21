"""Writes a stack template of every shape that Poolkeeper generates into a folder, for cfn-lint."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from poolkeeper.domain.cluster.service_accounts import ServiceAccount
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.domain.pool.files import FileStore
from poolkeeper.domain.pool.spec import PoolSpec
from poolkeeper.stacks.cluster import cluster_template
from poolkeeper.stacks.foundation import ClusterFoundation
from poolkeeper.stacks.iam import RoleRules
from poolkeeper.stacks.identity import identity_template
from poolkeeper.stacks.managed import managed_template, with_first_size
from poolkeeper.stacks.pool import pool_template
from poolkeeper.stacks.template import Template, body_of
from poolkeeper.stacks.workloads import document_access_template, oidc_template, service_account_template

_ID = "0123456789abcdef0"
_IAM = "arn:aws:iam::111122223333"
_PLANE = ControlPlane(
    "demo",
    "arn:aws:eks:us-east-1:111122223333:cluster/demo",
    "ACTIVE",
    "1.34",
    "https://demo.invalid",
    "Y2E=",
    "10.100.0.0/16",
    False,
    f"vpc-{_ID}",
    (),
    f"sg-{_ID}",
    "API",
    True,
)
_PLAIN: dict[str, Any] = {
    "name": "web",
    "instanceTypes": ["m5.large"],
    "size": 1,
    "autoscaling": {"enabled": False, "minSize": 1, "maxSize": 1},
    "image": f"ami-{_ID}",
    "labels": {},
    "taints": [],
    "tags": {},
    "volumeSize": 50,
    "volumeType": "gp3",
    "volumeEncryption": {},
    "capacityType": "on-demand",
    "subnetIds": [f"subnet-{_ID}"],
    "availabilityZones": ["us-east-1a"],
    "privateNetworking": True,
    "securityGroups": [],
    "useInstanceStore": False,
    "architecture": "x86_64",
    "accelerator": "standard",
    "rootDevice": "/dev/xvda",
}
_POOLS: dict[str, dict[str, Any]] = {
    "plain": {},
    "mixed": {"instanceTypes": ["m5.large", "c5.large"], "volumeEncryption": {"enabled": False}},
    "spot": {"capacityType": "spot", "spotPrice": "0.05", "volumeType": "io2"},
    "full": {
        "autoscaling": {"enabled": True, "minSize": 0, "maxSize": 9},
        "labels": {"team": "shop"},
        "taints": [{"key": "dedicated", "effect": "NoSchedule"}],
        "tags": {"cost-centre": "42"},
        "volumeEncryption": {"encryptionKeyARN": "arn:aws:kms:us-east-1:111122223333:key/1"},
        "securityGroups": [f"sg-1{_ID[1:]}"],
        "useInstanceStore": True,
        "volumeIops": 4000,
        "volumeThroughput": 250,
        "additionalVolumes": [{"deviceName": "/dev/xvdf", "size": 500, "type": "st1"}],
        "metadataHopLimit": 2,
        "detailedMonitoring": True,
        "keyName": "ops",
        "capacityReservation": "open",
        "targetGroupArns": [f"arn:aws:elasticloadbalancing:us-east-1:111122223333:targetgroup/web/{_ID[:16]}"],
    },
    "efa": {
        "instanceTypes": ["p5.48xlarge"],
        "efa": True,
        "efaInterfaces": 32,
        "ownSecurityGroup": True,
        "placementGroup": "training",
        "capacityReservation": f"cr-{_ID}",
    },
    "own-identity": {
        "ownRole": True,
        "ownSecurityGroup": True,
        "ingress": ["tcp:10.0.0.0/8:80-90", "udp:2001:db8::/32:53"],
        "files": [{"path": "/etc/token", "permissions": "0600", "encrypted": True, "digest": "0" * 64}],
        "preBootstrapCommands": ["echo ${FOUNDATION}"],
    },
    "users-role": {"nodeRoleArn": f"{_IAM}:role/mine", "instanceProfileArn": f"{_IAM}:instance-profile/mine"},
    "bottlerocket": {"imageFamily": "bottlerocket", "osVolumeSize": 4},
    "tainted": {"taints": [{"key": "a", "value": "b", "effect": "NoExecute"}], "capacityType": "spot"},
    "ubuntu": {"imageFamily": "ubuntu2404", "rootDevice": "/dev/sda1"},
    "windows": {"imageFamily": "windows2022", "rootDevice": "/dev/sda1", "ownRole": True},
}


_KEY = "arn:aws:kms:us-east-1:111122223333:key/"
_FILES = FileStore(bucket="poolkeeper-cluster-demo-files", key_arn=f"{_KEY}1", salt_key_arn=f"{_KEY}2")
_OWN = {
    "NodeRoleArn": f"{_IAM}:role/poolkeeper-clusters/poolkeeper-web",
    "InstanceProfileArn": f"{_IAM}:instance-profile/poolkeeper-clusters/poolkeeper-web",
    "SecurityGroupId": f"sg-2{_ID[1:]}",
}


def samples() -> dict[str, Template]:
    found = {}
    for family, plane in {"ipv4": _PLANE, "ipv6": replace(_PLANE, ipv6=True)}.items():
        found[f"cluster-{family}"] = cluster_template(
            "demo", plane, f"{_IAM}:role/poolkeeper/poolkeeper/*", RoleRules(), encrypted_files=family == "ipv4"
        )
        foundation = ClusterFoundation(
            "demo", plane, f"{_IAM}:instance-profile/nodes", f"{_IAM}:role/nodes", files=_FILES
        )
        for name, fields in _POOLS.items():
            spec = PoolSpec.model_validate(_PLAIN | fields)
            note = "Repaired" if name == "full" else None
            found[f"pool-{name}-{family}"] = pool_template(
                "poolkeeper-demo-web", spec, spec.bounds, replace(foundation, own=_OWN), note
            )
            if not (spec.target_group_arns or spec.spot_price):
                managed = spec.model_copy(update={"kind": "managed"})
                template = managed_template("poolkeeper-demo-web", managed, spec.bounds, replace(foundation, own=_OWN))
                found[f"managed-{name}-{family}"] = with_first_size(template) if family == "ipv4" else template
            if identity := identity_template(spec, foundation):
                found[f"identity-{name}-{family}"] = identity
    found["document-access"] = document_access_template(
        "demo", _PLANE, f"{_IAM}:role/poolkeeper/poolkeeper/*", RoleRules()
    )
    issuer = "oidc.eks.us-east-1.amazonaws.com/id/ABC"
    found["oidc"] = oidc_template("demo", f"https://{issuer}")
    policy = {"Statement": [{"Effect": "Allow", "Action": "sqs:ListQueues", "Resource": "*"}]}
    for kind in ("irsa", "pod-identity"):
        account = ServiceAccount.model_validate({"name": "web", "type": kind, "policy": policy})
        found[f"service-account-{kind}"] = (
            service_account_template("demo", "demo", account, f"{_IAM}:oidc-provider/{issuer}", RoleRules()) or {}
        )
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for file_name, template in samples().items():
        (folder / f"{file_name}.json").write_text(body_of(template))
