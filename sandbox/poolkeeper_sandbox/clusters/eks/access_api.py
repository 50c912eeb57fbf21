"""The access entry and access policy actions of the EKS API, which moto lacks."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote

from moto.core.responses import ActionResult, EmptyResult
from moto.eks import urls
from moto.eks.responses import EKSResponse

from poolkeeper_sandbox.clusters.eks.access import AccessEntries, AccessEntry
from poolkeeper_sandbox.clusters.eks.paging import page


def install_access_api() -> None:
    """Must precede the first EKS request, when moto builds its routes."""
    actions: tuple[Callable[[Any], Any], ...] = (
        create_access_entry,
        describe_access_entry,
        update_access_entry,
        list_access_entries,
        delete_access_entry,
        associate_access_policy,
        disassociate_access_policy,
        list_associated_access_policies,
    )
    for action in actions:
        setattr(EKSResponse, action.__name__, action)
    for path in ("access-entries$", "access-entries/(?P<rest>.+)$"):
        urls.url_paths["{0}/clusters/(?P<name>[^/]+)/" + path] = EKSResponse.dispatch


def create_access_entry(request: Any) -> Any:
    entries = _entries(request)
    entry = entries.draft(
        request._get_param("principalArn", ""),
        request._get_param("type", "STANDARD"),
        request._get_param("tags", {}),
        request._get_param("clientRequestToken"),
    )
    entry.identify_as(request._get_param("username"), request._get_param("kubernetesGroups", []))
    return ActionResult({"accessEntry": entries.add(entry)})


def describe_access_entry(request: Any) -> Any:
    return ActionResult({"accessEntry": _entry(request)})


def update_access_entry(request: Any) -> Any:
    entry = _entry(request)
    entry.identify_as(
        request._get_param("username", entry.username), request._get_param("kubernetesGroups", entry.kubernetes_groups)
    )
    return ActionResult({"accessEntry": entry})


def list_access_entries(request: Any) -> Any:
    policy = request._get_param("associatedPolicyArn")
    arns = sorted(entry.principal_arn for entry in _entries(request).all() if not policy or policy in entry.policies)
    return ActionResult(_page(request, "accessEntries", arns))


def delete_access_entry(request: Any) -> Any:
    _entries(request).delete(_path_part(request, "principalArn"))
    return EmptyResult()


def associate_access_policy(request: Any) -> Any:
    entry = _entry(request)
    association = entry.associate(request._get_param("policyArn", ""), request._get_param("accessScope", {}))
    return ActionResult({**_owner(entry), "associatedAccessPolicy": association})


def disassociate_access_policy(request: Any) -> Any:
    _entry(request).disassociate(_path_part(request, "policyArn"))
    return EmptyResult()


def list_associated_access_policies(request: Any) -> Any:
    entry = _entry(request)
    return ActionResult({**_owner(entry), **_page(request, "associatedAccessPolicies", list(entry.policies.values()))})


def _path_part(request: Any, name: str) -> str:
    return unquote(request.uri_match[name])


def _entries(request: Any) -> AccessEntries:
    return AccessEntries(request.current_account, request.region, _path_part(request, "name"))


def _entry(request: Any) -> AccessEntry:
    return _entries(request).get(_path_part(request, "principalArn"))


def _owner(entry: AccessEntry) -> dict[str, str]:
    return {"clusterName": entry.cluster_name, "principalArn": entry.principal_arn}


def _page(request: Any, name: str, items: Sequence[object]) -> dict[str, object]:
    return page(name, items, request._get_param("nextToken"), request._get_param("maxResults"))
