"""Reading what a group has that is not in its pool's spec, and refusing a move that would leave some of it behind."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from poolkeeper.domain.adoption.boot import Boot, Loss, read_boot
from poolkeeper.domain.adoption.derivation import Derived, derive
from poolkeeper.domain.adoption.first_roll import not_carried_over
from poolkeeper.domain.adoption.groups import EksNodeGroup, LaunchSettings
from poolkeeper.domain.errors import Finding, some_of
from poolkeeper.domain.inventory.nodes import Group
from poolkeeper.domain.plan.harm import add_harm
from poolkeeper.domain.pool.facts import Image
from poolkeeper.domain.pool.families import ImageFamily
from poolkeeper.domain.pool.kinds import KINDS
from poolkeeper.domain.resolve.vanished import stand_in_image
from poolkeeper.services.planning.drafts import PoolDraft
from poolkeeper.services.planning.planner import Planner


def derive_pool(
    planner: Planner,
    group: Group,
    node_group: EksNodeGroup | None,
    launching: LaunchSettings,
    boot: Boot,
    image: Image,
    family: ImageFamily,
) -> Derived:
    plane, identity = planner.foundation.control_plane, planner.cluster.identity
    tagged = [name for name in launching.security_groups if name in planner.catalog.cluster_tagged_groups(plane)]
    stays = plane.security_group_id if plane.security_group_id in tagged else next(iter(tagged), None)
    dropped = [name for name in tagged if name != stays]
    role = node_group.role_arn if node_group else launching.role
    # A pool that was released and is adopted again gets the cluster's shared role as before.
    is_shared = identity and role in [identity.shared_by(kind)[0] for kind in KINDS]
    groups = tuple(name for name in launching.security_groups if name not in (plane.security_group_id, *dropped))
    launching = replace(launching, security_groups=groups, role=None if is_shared else role)
    derived = derive(group, node_group, launching, boot, image, family, plane.dns_address)
    cause = "load balancer controllers allow a node only one group with the cluster's tag"
    derived.left_out += [Loss(f"its security group {name}, because {cause}", ("ingress",)) for name in dropped]
    return derived


def judge_move(planner: Planner, draft: PoolDraft, group: Group | None, named: Collection[str]) -> None:
    """Adds to the plan of a move to a sibling group. `named` has the fields that the request gave."""
    ref, plan = draft.pool.stack, draft.plan
    if not (ref and group):
        return
    losses = list(_of_adopted_group(planner, draft, group, named)) if ref.adopted else []
    attached = planner.context.aws(planner.cluster).groups.beyond_copying(group.name)
    losses += [Loss(f"the {what}, which someone else gave group {group.name}") for what in attached]
    add_harm(plan, draft.options, "NotCarriedOver", ((loss.what, _told(loss)) for loss in losses))
    assert draft.work.before
    if others := sorted(group.traffic_sources.keys() - set(draft.work.before.target_group_arns or [])):
        plan.steps.append(f"Attach to the sibling group what others attached to this one: {some_of(others)}")
    after = draft.work.after
    if ref.adopted and ref.adopted.stack_name and after and (after.node_role_arn or after.security_groups):
        used = ", ".join(filter(None, [after.node_role_arn, *after.security_groups]))
        message = f"The new nodes use {used}. Keep stack {ref.adopted.stack_name} if any of that is in it."
        plan.warnings.append(Finding(code="OldStackStillNeeded", message=message))


def _of_adopted_group(planner: Planner, draft: PoolDraft, group: Group, named: Collection[str]) -> Iterator[Loss]:
    """The group is read again, because it may have changed, or been adopted by a release that read less of it."""
    aws, ref, before, after = (
        planner.context.aws(planner.cluster),
        draft.pool.stack,
        draft.work.before,
        draft.work.after,
    )
    assert ref and ref.adopted and before and after
    if not (launching := aws.discovery.launch_settings(group.name)):
        return map(Loss, ref.adopted.not_carried_over)
    node_group, name = None, ref.adopted.node_group_name
    if name:
        node_group = next(
            (one for one in aws.discovery.node_groups(planner.cluster.eks_name) if one.name == name), None
        )
    boot, image = read_boot(launching.user_data), stand_in_image(before)
    derived = derive_pool(planner, group, node_group, launching, boot, image, before.image_family)
    return not_carried_over(derived, before, after, named)


def _told(loss: Loss) -> str:
    remedy = f" Give the request {' or '.join(loss.fields)}." if loss.fields else ""
    return f"The new group would not have {loss.what}.{remedy}"
