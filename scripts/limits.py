"""Writes the manual's table of limits from the values that the server and the offline check use."""

import re
from pathlib import Path

from poolkeeper.domain import limits
from poolkeeper.domain.cluster.holds import LONGEST_FREEZE_DAYS
from poolkeeper.domain.pool.kinds import KINDS

DOCS = Path(__file__).parents[1] / "docs"
_BEGIN, _END = "<!-- Written by python -m scripts.limits -->", "<!-- End of the limits -->"
_TABLE = re.compile(f"{_BEGIN}.*?{_END}", re.DOTALL)


def _size(count: int) -> str:
    units = (("MiB", 2**20), ("KiB", 2**10), ("MB", 10**6), ("KB", 10**3))
    return next(f"{count // factor} {unit}" for unit, factor in units if not count % factor)


def rows() -> dict[str, str]:
    return {
        "A request's body": f"{_size(limits.BODY_BYTES)}, {limits.BODY_VALUES:,} values, "
        f"{limits.BODY_DEPTH} levels deep",
        "A file": f"{_size(limits.FILE_BYTES)}, and {limits.BODY_VALUES:,} keys and values "
        "with its aliases written out",
        "Pools": f"{limits.POOLS_PER_BATCH} in a batch, {limits.POOLS_PER_DOCUMENT} in a document",
        "A campaign": f"{limits.CAMPAIGN_STAGES} stages, {limits.CAMPAIGN_TARGETS:,} pools, "
        f"{limits.CAMPAIGN_CONCURRENCY} clusters at once. Fewer pools, if their names would not fit its record",
        "A cluster": f"{limits.MAINTENANCE_WINDOWS} maintenance windows; a freeze of {LONGEST_FREEZE_DAYS} days",
        "A pool": f"{limits.NODES_PER_POOL:,} nodes, {limits.LABELS} labels, {limits.TAINTS} taints, "
        f"{limits.INSTANCE_TYPES} instance types, {limits.SUBNETS} subnets, {limits.SECURITY_GROUPS} security groups; "
        f"{_size(limits.SPEC_BYTES)} in all",
        "Tags": f"AWS's {limits.TAGS_PER_RESOURCE}, less {limits.OWN_TAGS} of ours, and less "
        f"{KINDS['managed'].tags_added_by_owner} more where EKS or Karpenter adds its own. For Cluster Autoscaler, a "
        f"pool needs {limits.OWN_TAGS_FOR_AUTOSCALER} more, and one for each label and taint",
        "User data": f"{_size(limits.USER_DATA_BYTES)}, with up to {limits.COMMANDS} commands. The cluster's "
        "certificate is part of it, so the offline check refuses only commands that are too long by themselves",
        "Options": f"{limits.SECONDS // 86400} days for a duration, {limits.ALARMS} alarms and {limits.ALARMS} gates",
        "`skipNodes`, `forcePods`": f"{limits.NAMED_ITEMS} names and {_size(limits.NAMED_BYTES)} each, over all "
        "resumes. Further nodes are refused; further pods take the places of those that were named first",
        "A page": f"{limits.PAGE} entries. It ends early at {_size(limits.PAGE_BYTES)}, so follow `nextToken` even "
        "after a short one",
        "A plan": f"{_size(limits.PLAN_BYTES)}. A larger one has shorter values, and the warning `PlanShortened`",
        "Time": f"{limits.FORECAST_SECONDS} seconds for a plan's predictions, after which its workloads are `unknown`; "
        f"{limits.KUBERNETES_SECONDS} for all of a request's calls to Kubernetes",
        "Drift": f"{limits.DRIFT_PER_POOL} differences a pool. Beyond {_size(limits.PAGE_BYTES)}, pools are "
        "listed under `unchecked`",
        "A refusal": f"{limits.VIOLATIONS} violations, {_size(limits.PROBLEM_BYTES)}",
        "An event": f"{_size(limits.EVENT_BYTES)} on the bus, where a larger one has its longest lists cut and says "
        f"`abridged`; {_size(limits.LOG_ENTRY_BYTES)} in an operation's log",
        "A stored record": f"{_size(limits.ITEM_BYTES)}, compressed. An operation or a campaign that outgrows it keeps "
        "shorter messages. Anything else gets 413 `RecordTooLarge`",
    }


def pages() -> dict[Path, str]:
    """Each page that has the table, as it should be."""
    lines = [
        _BEGIN,
        "",
        "| Of | Limit |",
        "|---|---|",
        *(f"| {of} | {limit} |" for of, limit in rows().items()),
        "",
        _END,
    ]
    texts = {page: page.read_text() for page in DOCS.rglob("*.md")}
    return {page: _TABLE.sub("\n".join(lines), text) for page, text in texts.items() if _TABLE.search(text)}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
