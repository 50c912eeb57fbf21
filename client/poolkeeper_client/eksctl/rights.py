"""eksctl's IAM settings: a node group's policies, and service accounts."""

import re
from typing import Any

from poolkeeper_client.eksctl.section import Document, Malformed, Section, present

_ROLE = r"arn:aws[a-z-]*:iam::[0-9]{12}:role/[\w+=,.@/-]+"
_POLICY = r"arn:aws[a-z-]*:iam::(aws|[0-9]{12}):policy/[\w+=,.@/-]+"
_ROLE_ANNOTATION = "eks.amazonaws.com/role-arn"
_EVERY_NODES = re.compile(
    r".*:aws:policy/Amazon(EKSWorkerNodePolicy|EKS_CNI_Policy|EC2ContainerRegistry(PullOnly|ReadOnly))"
)
_MANAGED = {
    "imageBuilder": "AmazonEC2ContainerRegistryPowerUser",
    "cloudWatch": "CloudWatchAgentServerPolicy",
    "xRay": "AWSXRayDaemonWriteAccess",
    **dict.fromkeys(("ebs", "ebsCSIController"), "service-role/AmazonEBSCSIDriverPolicy"),
    **dict.fromkeys(("efs", "efsCSIController"), "service-role/AmazonEFSCSIDriverPolicy"),
}
_ZONES = "arn:{partition}:route53:::hostedzone/*"
# What each of these controllers documents as its needs.
_INLINE = {
    "autoScaler": {
        "*": "autoscaling:Describe* autoscaling:SetDesiredCapacity autoscaling:TerminateInstanceInAutoScalingGroup "
        "ec2:DescribeImages ec2:DescribeInstanceTypes ec2:DescribeLaunchTemplateVersions "
        "ec2:GetInstanceTypesFromInstanceRequirements eks:DescribeNodegroup"
    },
    "externalDNS": {
        _ZONES: "route53:ChangeResourceRecordSets",
        "*": "route53:ListHostedZones route53:ListResourceRecordSets route53:ListTagsForResource",
    },
    "certManager": {
        _ZONES: "route53:ChangeResourceRecordSets",
        "*": "route53:GetChange route53:ListHostedZonesByName route53:ListResourceRecordSets",
    },
}


def node_rights(iam: Section, partition: str) -> Document:
    role = iam.one_matching("instanceRoleARN", _ROLE, "a role's ARN")
    attached = iam.matching("attachPolicyARNs", iam.texts("attachPolicyARNs"), _POLICY, "a policy's ARN")
    policies = [arn for arn in attached if not _EVERY_NODES.fullmatch(arn)]
    addons = iam.section("withAddonPolicies")
    for name in _switched_on(addons):
        if name in _MANAGED:
            policies.append(f"arn:{partition}:iam::aws:policy/{_MANAGED[name]}")
        else:
            addons.note(name, "left out: give these rights to the controller's own entry in serviceAccounts")
    iam.drop("instanceProfileARN", "Poolkeeper finds the profile of nodeRoleArn")
    iam.drop("attachPolicy", "make it a managed policy, and name that in nodePolicyArns")
    if role:
        iam.note("instanceRoleARN", "the deployment's AllowedNodeRoles must allow it")
        if policies:
            iam.note("", "policies left out: Poolkeeper does not change a role of yours")
        return {"nodeRoleArn": role}
    if policies:
        iam.note("", "the deployment's AllowedNodePolicies must allow the pool's nodePolicyArns")
    return {"nodePolicyArns": sorted(set(policies))}


def service_accounts(iam: Section, partition: str, existing: bool) -> list[Document]:
    found: dict[tuple[str, str], Document] = {}

    def keep(entry: Section, account: Document) -> None:
        if (key := (account["namespace"], account["name"])) in found:
            entry.note("", f"takes the place of the earlier entry for {'/'.join(key)}, which can have one role")
        if existing and "roleArn" not in account:
            entry.note(
                "", "gets a new role. To keep the one that it has, give that as roleArn in place of the policies"
            )
        found[key] = present(account)

    for entry in iam.sections("serviceAccounts"):
        metadata = entry.section("metadata")
        annotations = metadata.pairs("annotations")
        if annotations.pop(_ROLE_ANNOTATION, None):
            metadata.note(f"annotations.{_ROLE_ANNOTATION}", "left out: Poolkeeper sets it; name your role in roleArn")
        account = {
            "name": _required(metadata, "name"),
            "namespace": metadata.text("namespace") or "default",
            "type": "irsa",
            "labels": metadata.pairs("labels"),
            "annotations": annotations,
        }
        if entry.flag("roleOnly"):
            entry.note("roleOnly", "left out: the Kubernetes object is made too, so have a Helm chart use that one")
        keep(entry, account | rights_of(entry, "attachRoleARN", "attachPolicyARNs", "attachPolicy", partition))
    for entry in iam.sections("podIdentityAssociations"):
        if entry.flag("createServiceAccount") is False:
            entry.note("createServiceAccount", "left out: the Kubernetes object is made if it is missing")
        account = {"name": _required(entry, "serviceAccountName"), "namespace": _required(entry, "namespace")}
        rights = rights_of(entry, "roleARN", "permissionPolicyARNs", "permissionPolicy", partition)
        keep(entry, account | {"type": "pod-identity"} | rights)
    if iam.flag("withOIDC") and not existing and not any(account["type"] == "irsa" for account in found.values()):
        iam.note("withOIDC", "left out: the OIDC provider is made with the first IRSA entry in serviceAccounts")
    if found:
        iam.note("", "the deployment must allow service accounts, and their policies and roles")
    return list(found.values())


def rights_of(entry: Section, role_key: str, arns_key: str, policy_key: str, partition: str) -> Document:
    if role := entry.one_matching(role_key, _ROLE, "a role's ARN"):
        return {"roleArn": role}  # any policies beside it stay unread, and so are named
    arns = entry.matching(arns_key, entry.texts(arns_key), _POLICY, "a policy's ARN")
    policy = entry.raw(policy_key) or {}
    if not isinstance(policy, dict):
        raise Malformed(entry.at(policy_key), "must be a policy document")
    own = policy.get("Statement", [])
    statements: list[Any] = list(own) if isinstance(own, list) else [own]
    known = entry.section("wellKnownPolicies")
    for name in _switched_on(known):
        if name in _MANAGED:
            arns.append(f"arn:{partition}:iam::aws:policy/{_MANAGED[name]}")
        elif name in _INLINE:
            statements += [
                {"Effect": "Allow", "Action": actions.split(), "Resource": resource.format(partition=partition)}
                for resource, actions in _INLINE[name].items()
            ]
        else:
            known.note(name, "left out: make the controller's published policy, and name it in policyArns")
    document = statements and {"Version": "2012-10-17", **policy, "Statement": statements}
    return {"policyArns": list(dict.fromkeys(arns)), "policy": document, "tags": entry.pairs("tags")}


def _switched_on(switches: Section) -> list[str]:
    return [name for name in switches.names() if switches.flag(name)]


def _required(section: Section, key: str) -> str:
    if not (value := section.text(key)):
        raise Malformed(section.at(key), "is required")
    return value
