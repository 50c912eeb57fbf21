"""The stacks behind a document's service accounts, manifests and add-ons."""

import json
import re
from typing import Any

from poolkeeper.domain.cluster.addons import AddonIdentity
from poolkeeper.domain.cluster.service_accounts import ServiceAccount
from poolkeeper.domain.ids import digest
from poolkeeper.domain.names import CLUSTER_TAG
from poolkeeper.domain.pool.facts import ControlPlane
from poolkeeper.stacks.iam import RoleRules, access_entry, allow, arn_of, policy, trusting
from poolkeeper.stacks.template import Resource, Template, resource, tag_list, template_of

DOCUMENT_GROUP = "poolkeeper-documents"
AUDIENCE = "sts.amazonaws.com"


def part_name(kind: str, readable: str, *unique: str) -> str:
    """Roles are named by the start of their stack's name, and policies go by it: `kind` must stay within 25."""
    words = re.sub("[^A-Za-z0-9]+", "-", readable)[:80].strip("-")
    return f"poolkeeper-{kind}-{words}-{digest(json.dumps([readable, *unique]), 10)}"


def document_access_template(cluster: str, plane: ControlPlane, function_roles: str, rules: RoleRules) -> Template:
    """A second way into Kubernetes, so that the functions that only read or drain never hold a document's rights."""
    resources = {
        "Role": rules.role(trusting(function_roles), {CLUSTER_TAG: cluster}),
        "Entry": access_entry(plane, "Role", Type="STANDARD", KubernetesGroups=[DOCUMENT_GROUP]),
    }
    return template_of(f"Poolkeeper's access for the documents of cluster {cluster}", resources, RoleArn=arn_of("Role"))


def oidc_template(cluster: str, issuer_url: str) -> Template:
    # No thumbprint: IAM verifies EKS's issuers by its own trusted authorities.
    tags = tag_list({CLUSTER_TAG: cluster})
    provider = resource("IAM::OIDCProvider", Url=issuer_url, ClientIdList=[AUDIENCE], Tags=tags)
    description = f"Lets the service accounts of cluster {cluster} assume roles"
    return template_of(description, {"Provider": provider}, ProviderArn={"Ref": "Provider"})


def service_account_template(
    cluster: str, eks_name: str, account: ServiceAccount, provider_arn: str | None, rules: RoleRules
) -> Template | None:
    """None for IRSA with the user's own role, which needs nothing in AWS."""
    resources: dict[str, Resource] = {}
    role: Any = account.role_arn or arn_of("Role")
    if not account.role_arn:
        rights: dict[str, Any] = {}
        if account.policy_arns:
            rights["ManagedPolicyArns"] = list(dict.fromkeys(account.policy_arns))
        if account.policy:
            rights["Policies"] = [{"PolicyName": "own", "PolicyDocument": {"Version": "2012-10-17", **account.policy}}]
        trust = (
            _by_token(account, provider_arn or "")
            if account.type == "irsa"
            else _by_association(eks_name, account.name, account.namespace)
        )
        tags = {**(account.tags or {}), **rules.tags, CLUSTER_TAG: cluster}
        resources["Role"] = rules.role(policy(trust), tags, **rights)
    if account.type == "pod-identity":
        resources["Association"] = resource(
            "EKS::PodIdentityAssociation",
            ClusterName=eks_name,
            Namespace=account.namespace,
            ServiceAccount=account.name,
            RoleArn=role,
            Tags=tag_list({CLUSTER_TAG: cluster}),
        )
    description = f"Service account {account.key} of cluster {cluster}. Change it through Poolkeeper."
    return template_of(description, resources, RoleArn=role) if resources else None


def addon_role_template(cluster: str, eks_name: str, addon: str, identity: AddonIdentity, rules: RoleRules) -> Template:
    """EKS makes the association itself, in a namespace that it does not tell before the add-on is installed."""
    trust = policy(_by_association(eks_name, identity.service_account, None))
    policies = list(dict.fromkeys(identity.policy_arns or []))
    role = rules.role(trust, {**rules.tags, CLUSTER_TAG: cluster}, ManagedPolicyArns=policies)
    description = f"The role of add-on {addon} in cluster {cluster}. Change it through Poolkeeper."
    return template_of(description, {"Role": role}, RoleArn=arn_of("Role"))


def _by_token(account: ServiceAccount, provider_arn: str) -> dict[str, Any]:
    issuer = provider_arn.partition("/")[2]
    subject = f"system:serviceaccount:{account.namespace}:{account.name}"
    return allow(
        Principal={"Federated": provider_arn},
        Action="sts:AssumeRoleWithWebIdentity",
        Condition={"StringEquals": {f"{issuer}:sub": subject, f"{issuer}:aud": AUDIENCE}},
    )


def _by_association(eks_name: str, account: str, namespace: str | None) -> dict[str, Any]:
    # Without these, an association in any cluster of the account could use the role.
    session = {
        "eks-cluster-name": eks_name,
        "kubernetes-namespace": namespace,
        "kubernetes-service-account": account,
    }
    return allow(
        Principal={"Service": "pods.eks.amazonaws.com"},
        Action=["sts:AssumeRole", "sts:TagSession"],
        Condition={"StringEquals": {f"aws:RequestTag/{key}": value for key, value in session.items() if value}},
    )
