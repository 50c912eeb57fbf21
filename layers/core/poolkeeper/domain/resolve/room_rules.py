"""Tags and user data that are sure not to fit, whatever the cluster adds to them. These rules need no lookup."""

from poolkeeper.domain import limits
from poolkeeper.domain.errors import Complaints
from poolkeeper.domain.pool.kinds import traits_of
from poolkeeper.domain.pool.requests import PoolFields


def check_room(pool: PoolFields) -> Complaints:
    traits, scaling, tags = traits_of(pool.kind), pool.autoscaling, pool.tags or {}
    # A Name of the pool's own takes the place of ours.
    ours = limits.OWN_TAGS - ("Name" in tags) + traits.tags_added_by_owner
    is_for_autoscaler = bool(traits.has_stack and scaling and scaling.enabled and not scaling.built_in)
    if is_for_autoscaler:
        described = {f"label/{key}" for key in pool.labels or {}} | {f"taint/{one.key}" for one in pool.taints or []}
        ours += limits.OWN_TAGS_FOR_AUTOSCALER + len(described)
    if len(tags) + ours > limits.TAGS_PER_RESOURCE:
        yield "tags", too_many_tags(ours, is_for_autoscaler)
    if (size := sum(len(command.encode()) for command in pool.pre_bootstrap_commands or [])) > limits.USER_DATA_BYTES:
        yield "preBootstrapCommands", too_much_user_data("preBootstrapCommands", f"they make over {size}")


def too_many_tags(ours: int, is_for_autoscaler: bool) -> str:
    reason = " (an autoscaled pool needs one for each label and taint)" if is_for_autoscaler else ""
    return f"AWS allows {limits.TAGS_PER_RESOURCE} tags, and Poolkeeper adds {ours}{reason}"


def too_much_user_data(field: str, amount: str) -> str:
    remedy = "; put long scripts in files, and call them" if field == "preBootstrapCommands" else ""
    return f"{amount} bytes of user data; EC2 allows {limits.USER_DATA_BYTES // 1024} KiB{remedy}"
