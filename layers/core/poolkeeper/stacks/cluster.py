"""A cluster's own stack: the identities that outlive every pool, and the store of their files."""

from functools import partial
from typing import Any

from poolkeeper.domain.logs.collection import FOLDER
from poolkeeper.domain.names import CLUSTER_TAG, KUBERNETES_GROUP, POOL_TAG, READERS_GROUP, WRITER_TAG
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.stacks.iam import RoleRules, access_entry, allow, arn_of, instance_profile, node_role, policy, trusting
from poolkeeper.stacks.template import Resource, Template, resource, tag_list, template_of

# A role for each kind of pool, because EKS may unmap a role when the last managed group that has it goes.
_ROLE_PREFIXES = ("", "Managed", "Karpenter")


def cluster_template(
    cluster: str, control_plane: ControlPlane, function_roles: str, rules: RoleRules, encrypted_files: bool = False
) -> Template:
    """`function_roles` is an ARN pattern for the roles that may sign in to Kubernetes as the access role."""
    tags = {CLUSTER_TAG: cluster}
    resources, outputs = _file_store(cluster, control_plane, encrypted_files)
    resources |= {
        # The functions that only read may assume any role of this stack but one with this tag.
        "AccessRole": rules.role(trusting(function_roles), tags | {WRITER_TAG: "write"}),
        "ReaderRole": rules.role(trusting(function_roles), tags),
        "ReaderEntry": access_entry(control_plane, "ReaderRole", Type="STANDARD", KubernetesGroups=[READERS_GROUP]),
        "AccessEntry": access_entry(control_plane, "AccessRole", Type="STANDARD", KubernetesGroups=[KUBERNETES_GROUP]),
    }
    outputs |= {"AccessRoleArn": arn_of("AccessRole"), "ReaderRoleArn": arn_of("ReaderRole")}
    plain_files = allow(Action="s3:GetObject", Resource=_in_bucket("plain/*"))
    for prefix in _ROLE_PREFIXES:
        role, profile = f"{prefix}NodeRole", f"{prefix}InstanceProfile"
        resources[role] = node_role(control_plane, rules, tags, [plain_files])
        resources[f"{prefix}NodeEntry"] = access_entry(control_plane, role, Type="EC2_LINUX")
        outputs[f"{role}Arn"] = arn_of(role)
        if prefix != "Managed":  # EKS makes that profile itself
            resources[profile] = instance_profile(role, rules)
            outputs[f"{profile}Arn"] = arn_of(profile)
    description = f"Node identity and Poolkeeper's access for cluster {cluster}. Its pools' nodes depend on it."
    return template_of(description, resources, **outputs)


def _file_store(cluster: str, control_plane: ControlPlane, keys: bool) -> tuple[dict[str, Resource], dict[str, Any]]:
    """Returns the resources and outputs for pools' files. KMS keys cost money, so they come only when asked for."""
    private = dict.fromkeys(("BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"), True)
    bucket: dict[str, Any] = {"PublicAccessBlockConfiguration": private, "Tags": tag_list({CLUSTER_TAG: cluster})}
    logs_expire = {"Id": "logs", "Status": "Enabled", "Prefix": FOLDER, "ExpirationInDays": 1}
    bucket["LifecycleConfiguration"] = {"Rules": [logs_expire]}
    made = _keys(cluster, control_plane) if keys else {}
    outputs = {"FilesBucket": {"Ref": "Files"}, **{f"{name}Arn": arn_of(name) for name in made}}
    return {"Files": resource("S3::Bucket", **bucket), **made}, outputs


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
    key = partial(resource, "KMS::Key", BypassPolicyLockoutSafetyCheck=True, Tags=tags)
    return {
        "FilesKey": key(
            Description=f"Encrypts node files of cluster {cluster}",
            EnableKeyRotation=True,
            KeyPolicy=policy(by_iam, *(deny | {"Condition": condition} for condition in strangers)),
        ),
        "SaltKey": key(
            Description=f"Keeps the digests of encrypted node files of cluster {cluster} from being guessed",
            KeySpec="HMAC_256",
            KeyUsage="GENERATE_VERIFY_MAC",
            KeyPolicy=policy(by_iam),
        ),
    }


def _in_bucket(pattern: str) -> dict[str, Any]:
    return {"Fn::Join": ["/", [arn_of("Files"), pattern]]}
