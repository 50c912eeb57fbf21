"""eksctl's add-ons, with their versions, rights and configuration values."""

import json
import re
from contextlib import suppress

import yaml

from poolkeeper_client.eksctl.rights import rights_of
from poolkeeper_client.eksctl.section import Document, Malformed, Section, present

# eksctl knows the service account to which it binds an add-on's policies. Pod Identity has to be told.
_SERVICE_ACCOUNTS = {
    "vpc-cni": "aws-node",
    "aws-ebs-csi-driver": "ebs-csi-controller-sa",
    "aws-efs-csi-driver": "efs-csi-controller-sa",
    "aws-mountpoint-s3-csi-driver": "s3-csi-driver-sa",
    "amazon-cloudwatch-observability": "cloudwatch-agent",
    "external-dns": "external-dns",
}


def convert_addons(root: Section, partition: str, existing: bool) -> Document:
    config = root.section("addonsConfig")
    found: Document = {} if existing else _default_addons(config)
    config.flag("autoApplyPodIdentityAssociations")  # A new add-on gets the recommended rights unasked.
    for addon in root.sections("addons"):
        if not (name := addon.text("name")):
            raise Malformed(addon.at("name"), "is required")
        settings = present({**_rights(addon, name, partition, existing), "configuration": _configuration(addon)})
        version = _version(addon)
        found[name] = {"version": version, **settings} if settings else version
    return found


def _default_addons(config: Section) -> Document:
    """Beside the three for the network and DNS, which controlPlane installs."""
    if not config.flag("disableDefaultAddons"):
        return {"metrics-server": "default"}
    config.note("disableDefaultAddons", "vpc-cni, kube-proxy and coredns are installed all the same")
    return {}


def _version(addon: Section) -> str:
    version = addon.text("version") or "default"
    if pinned := re.fullmatch(r"v?([0-9.]+-eksbuild\.[0-9]+)", version):
        return f"v{pinned[1]}"
    if version != "default":
        addon.note("version", f"{version} became default; to pin it, give a whole version such as v1.20.4-eksbuild.2")
    return "default"


def _configuration(addon: Section) -> Document | None:
    if isinstance(values := addon.raw("configurationValues"), str):
        values = _parsed(values, addon.at("configurationValues"))
    if not isinstance(values, dict | None):
        raise Malformed(addon.at("configurationValues"), "must be a map, as JSON or YAML")
    return values


def _parsed(text: str, path: str) -> object:
    """PyYAML would refuse JSON's tabs, and take a number such as 1e3 for text."""
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise Malformed(path, "has a YAML alias; write the values out")
        return json.loads(json.dumps(yaml.safe_load(text), default=str))
    except (yaml.YAMLError, RecursionError, TypeError, ValueError) as error:
        raise Malformed(path, f"is neither JSON nor YAML: {getattr(error, 'problem', None) or error}") from error


def _rights(addon: Section, name: str, partition: str, existing: bool) -> Document:
    identities = []
    for entry in addon.sections("podIdentityAssociations"):
        entry.raw("namespace")  # It is always the add-on's own.
        if not (account := entry.text("serviceAccountName")):
            raise Malformed(entry.at("serviceAccountName"), "is required")
        identities += _identity(
            entry, account, rights_of(entry, "roleARN", "permissionPolicyARNs", "permissionPolicy", partition)
        )
    own = rights_of(addon, "serviceAccountRoleARN", "attachPolicyARNs", "attachPolicy", partition)
    recommended = addon.flag("useDefaultPodIdentityAssociations")
    if own.get("roleArn") and not identities:
        return own
    if not identities and (own.get("policyArns") or own.get("policy")):
        if name in _SERVICE_ACCOUNTS:
            identities = _identity(addon, _SERVICE_ACCOUNTS[name], own)
        else:
            addon.note("", "policies left out: name its service account with them in podIdentity")
    if existing and (recommended or any("policyArns" in identity for identity in identities)):
        addon.note("", "gets a new role, through Pod Identity. To keep the one that it has, leave its rights out")
    return {"podIdentity": identities} if identities else {"rights": "recommended" if recommended else None}


def _identity(entry: Section, account: str, rights: Document) -> list[Document]:
    if rights.pop("policy", None):
        entry.note("", "inline policy left out: make it a managed policy, and name that in policyArns")
    if rights.pop("tags", None):
        entry.note("tags", "left out: an add-on's role takes no tags")
    return [{"serviceAccount": account, **present(rights)}] if present(rights) else []
