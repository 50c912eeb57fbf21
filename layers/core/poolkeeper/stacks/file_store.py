"""The bucket and keys for pools' files, which are part of the cluster's stack."""

from typing import Any

from poolkeeper.domain.logs.collection import FOLDER
from poolkeeper.domain.names import CLUSTER_TAG, POOL_TAG
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.stacks.node_role import Resource, allow, arn_of, policy
from poolkeeper.stacks.template import tag_list


def file_store(cluster: str, control_plane: ControlPlane, keys: bool) -> tuple[dict[str, Resource], dict[str, Any]]:
    """Resources and outputs. An empty bucket is free and a key is not, so keys come only when asked for."""
    private = dict.fromkeys(("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"), True)
    bucket: dict[str, Any] = {"PublicAccessBlockConfiguration": private, "Tags": tag_list({CLUSTER_TAG: cluster})}
    bucket["LifecycleConfiguration"] = {
        "Rules": [{"Id": "logs", "Status": "Enabled", "Prefix": FOLDER, "ExpirationInDays": 1}]
    }
    made = _keys(cluster, control_plane) if keys else {}
    outputs = {"FilesBucket": {"Ref": "Files"}, **{f"{name}Arn": arn_of(name) for name in made}}
    return {"Files": {"Type": "AWS::S3::Bucket", "Properties": bucket}, **made}, outputs


def _keys(cluster: str, control_plane: ControlPlane) -> dict[str, Resource]:
    _, partition, _, _, account, _ = control_plane.arn.split(":", 5)
    tags = tag_list({CLUSTER_TAG: cluster})
    # The account keeps kms:*, so there is no lockout; KMS's check would fail only because the key has no tags yet.
    by_iam = allow(Principal={"AWS": f"arn:{partition}:iam::{account}:root"}, Action="kms:*", Resource="*")
    own_folder = _in_bucket(f"encrypted/${{aws:PrincipalTag/{POOL_TAG}}}/*")
    # Whatever IAM grants, only a role with this cluster's and that pool's tags can read a pool's encrypted files.
    strangers = (
        {"StringNotEquals": {f"aws:PrincipalTag/{CLUSTER_TAG}": cluster}},
        {"StringNotLike": {"kms:EncryptionContext:aws:s3:arn": own_folder}},
    )
    deny = {"Effect": "Deny", "Principal": "*", "Action": ["kms:Decrypt", "kms:ReEncryptFrom"], "Resource": "*"}
    return {
        "FilesKey": {
            "Type": "AWS::KMS::Key",
            "Properties": {
                "Description": f"Encrypts node files of cluster {cluster}",
                "EnableKeyRotation": True,
                "KeyPolicy": policy(by_iam, *(deny | {"Condition": condition} for condition in strangers)),
                "BypassPolicyLockoutSafetyCheck": True,
                "Tags": tags,
            },
        },
        "SaltKey": {
            "Type": "AWS::KMS::Key",
            "Properties": {
                "Description": f"Keeps the digests of encrypted node files of cluster {cluster} from being guessed",
                "KeySpec": "HMAC_256",
                "KeyUsage": "GENERATE_VERIFY_MAC",
                "KeyPolicy": policy(by_iam),
                "BypassPolicyLockoutSafetyCheck": True,
                "Tags": tags,
            },
        },
    }


def plain_file_access() -> list[dict[str, Any]]:
    return [allow(Action="s3:GetObject", Resource=_in_bucket("plain/*"))]


def _in_bucket(pattern: str) -> dict[str, Any]:
    return {"Fn::Join": ["/", [arn_of("Files"), pattern]]}
