"""Whether the vCPU quotas of the standard instance families have room for a first pool. A plan checks a pool's own."""

from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, failed, passed, warning
from poolkeeper.services.context import Context

_STANDARD_TYPE = "m5.large"
_ONE_NODE = 2
# Three such nodes, and the one more that a roll launches.
_SMALL_POOL = 4 * _ONE_NODE
_WORTH_ASKING_FOR = 64


def check_quotas(context: Context, at: ClusterAddress) -> Verdict:
    quotas = context.aws_in(at.region, at.role_arn).quotas
    on_demand, spot = (quotas.vcpu_quota(_STANDARD_TYPE, market) for market in (False, True))
    assert on_demand and spot
    if not (low := [quota for quota in (on_demand, spot) if quota.free < _SMALL_POOL]):
        return passed(f"the standard instance families have {on_demand.free} vCPUs left on demand, {spot.free} as Spot")
    left = "; ".join(f"quota '{quota.name}' has {max(quota.free, 0)} of {quota.limit} vCPUs left" for quota in low)
    commands = " and ".join(
        f"`aws service-quotas request-service-quota-increase --region {at.region} --service-code ec2 "
        f"--quota-code {quota.code} --desired-value {quota.limit + _WORTH_ASKING_FOR}`"
        for quota in low
    )
    return (failed if on_demand.free < _ONE_NODE else warning)(
        f"{left}. An {_STANDARD_TYPE} takes {_ONE_NODE}, and a roll needs room for one node more", f"Run {commands}"
    )
