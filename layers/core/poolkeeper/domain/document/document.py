"""A cluster document, its checks that need no lookup, and the other requests about a whole cluster."""

import json
from itertools import islice
from typing import Annotated

from pydantic import Field

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.addons import Addons
from poolkeeper.domain.cluster.control_plane import ControlPlaneInput, check_control_plane
from poolkeeper.domain.cluster.manifests import Manifests
from poolkeeper.domain.cluster.service_accounts import ServiceAccounts
from poolkeeper.domain.errors import Invalid, Violation
from poolkeeper.domain.model import Reasoned, Unset, like
from poolkeeper.domain.parsing import Document, parse, parse_what_is_valid, read_json, under
from poolkeeper.domain.pool.families import ImageFamily, system_of
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.node_fields import merged
from poolkeeper.domain.pool.options import RequestOptions
from poolkeeper.domain.pool.requests import (
    ClusterDefaults,
    ClusterLabels,
    EksName,
    Name,
    PoolRequest,
    Region,
    RelayArn,
    TargetRoleArn,
)
from poolkeeper.domain.pool.windows import Windows
from poolkeeper.domain.resolve.family_rules import check_system
from poolkeeper.domain.resolve.field_rules import check_fields, sizes
from poolkeeper.domain.resolve.kind_rules import check_kind
from poolkeeper.domain.resolve.resolution import Resolution
from poolkeeper.domain.resolve.room_rules import check_room

Version = Annotated[str, like(r"1\.[0-9]{2,3}", '"1.34", in quotes')]
REGISTRATION_FIELDS = (
    "region",
    "eksName",
    "roleArn",
    "relayFunctionArn",
    "encryptedFiles",
    "successorFirst",
    "deletionProtection",
    "labels",
    "maintenanceWindows",
    "defaults",
)


class ClusterDocument(Reasoned):
    name: Name
    region: Annotated[Region | None, Unset] = Field(None, description="With it, the document registers its cluster")
    eks_name: Annotated[EksName | None, Unset] = None
    role_arn: Annotated[TargetRoleArn | None, Unset] = None
    relay_function_arn: Annotated[RelayArn | None, Unset] = None
    encrypted_files: bool | None = None
    successor_first: bool | None = None
    deletion_protection: bool | None = None
    labels: ClusterLabels | None = None
    maintenance_windows: Windows | None = None
    defaults: ClusterDefaults | None = None
    version: Annotated[Version | None, Unset] = None
    control_plane: ControlPlaneInput | None = None
    addons: Addons | None = None
    node_pools: Annotated[dict[Name, PoolRequest], Field(max_length=limits.POOLS_PER_DOCUMENT)] | None = None
    service_accounts: ServiceAccounts | None = None
    manifests: Manifests | None = None
    prune: bool | None = Field(None, description="Remove what the document leaves out")
    parallel_rolls: Annotated[int, Field(ge=1, le=20)] | None = Field(None, description="Pools that roll at once")
    options: RequestOptions | None = None


class UpgradeRequest(Reasoned):
    version: Version
    addons: Addons | None = None
    releases: dict[ImageFamily, Annotated[str, like(r"v?[0-9][0-9.]{0,20}", "v20261201")]] | None = Field(
        None, description="By image family, the release to which pools roll; the newest if absent"
    )
    force: bool | None = Field(None, description="Go on although EKS's upgrade insights object")
    options: RequestOptions | None = None


class DecommissionRequest(Reasoned):
    confirm: str = Field(description="The cluster's name")
    remove_volumes: bool | None = None
    options: RequestOptions | None = None


def check_document(document: Document) -> ClusterDocument:
    """Raises a Refusal with every violation at once."""
    document, violations, parsed = read_json(json.dumps(document).encode()), [], None
    unlisted = 0
    try:
        parsed = parse(ClusterDocument, document)
    except Invalid as refusal:
        violations, unlisted = refusal.violations, refusal.unlisted
    if parsed and parsed.defaults:
        violations += under("defaults", check_fields(parsed.defaults))
    if parsed and parsed.control_plane:
        # Whether it exists already, and has a relay, only the server knows.
        asked = parsed.control_plane.normalised()
        violations += check_control_plane(asked, before=asked, has_relay=True)
    pools = document.get("nodePools")
    for name, fields in islice(pools.items(), limits.POOLS_PER_DOCUMENT) if isinstance(pools, dict) else ():
        if isinstance(fields, dict):
            violations += under(f"nodePools.{name}", check_pool(name, parse_what_is_valid(PoolRequest, fields)[0]))
    if violations or not parsed:
        raise Invalid(violations, unlisted=unlisted)
    return parsed


def check_pool(name: str, pool: PoolRequest) -> list[Violation]:
    """What the pool leaves out may come from the cluster's defaults, so only what it says is judged."""
    result, bounds = Resolution(violations=check_fields(pool)), pool.autoscaling
    if pool.name not in (None, name):
        result.complain("name", f"differs from the pool's key, {name}")
    result.complain_of(check_room(pool))
    has_size = not traits_of(pool.kind).provisions_for_pods
    if has_size and bounds and (bounds.max_size if bounds.enabled else pool.size is not None):
        sizes(pool, None, result)
    if pool.kind:
        most = (bounds.max_size if bounds and bounds.enabled else pool.size) or 0
        result.complain_of(check_kind(pool.kind, system_of(pool.image_family or "al2023"), name, pool, most))
    if pool.image_family:
        system, node = system_of(pool.image_family), merged(pool, None, [])
        result.complain_of(check_system(system, node, bool(pool.use_instance_store), [], ipv6=False))
    return result.violations
