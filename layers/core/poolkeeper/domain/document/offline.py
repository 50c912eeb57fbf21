"""What can be said of a cluster document without the cluster: the rules that need no lookup."""

import json

from poolkeeper.domain.cluster.control_plane import check_control_plane
from poolkeeper.domain.document.document import ClusterDocument
from poolkeeper.domain.errors import Invalid, Violation
from poolkeeper.domain.parsing import Document, parse, parse_what_is_valid, read_json, under
from poolkeeper.domain.pool.families import system_of
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.node_fields import merged
from poolkeeper.domain.pool.requests import PoolRequest
from poolkeeper.domain.resolve.family_rules import check_system
from poolkeeper.domain.resolve.field_rules import check_fields
from poolkeeper.domain.resolve.kind_rules import check_kind
from poolkeeper.domain.resolve.resolution import Resolution
from poolkeeper.domain.resolve.sizing import sizes


def check_document(document: Document) -> ClusterDocument:
    """Raises a Refusal with every violation at once."""
    document, violations, parsed = read_json(json.dumps(document).encode()), [], None
    try:
        parsed = parse(ClusterDocument, document)
    except Invalid as refusal:
        violations += refusal.violations
    if parsed and parsed.defaults:
        violations += under("defaults", check_fields(parsed.defaults))
    if parsed and parsed.control_plane:
        # Whether it exists already, and has a relay, only the server knows.
        asked = parsed.control_plane.normalised()
        violations += check_control_plane(asked, before=asked, has_relay=True)
    pools = document.get("nodePools")
    for name, fields in pools.items() if isinstance(pools, dict) else ():
        if isinstance(fields, dict):
            violations += under(f"nodePools.{name}", check_pool(name, parse_what_is_valid(PoolRequest, fields)[0]))
    if violations or not parsed:
        raise Invalid(violations)
    return parsed


def check_pool(name: str, pool: PoolRequest) -> list[Violation]:
    """What the pool leaves out may come from the cluster's defaults, so only what it says is judged."""
    result, bounds = Resolution(violations=check_fields(pool)), pool.autoscaling
    if pool.name not in (None, name):
        result.complain("name", f"differs from the pool's key, {name}")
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
