"""Whether stack events arrive. Without them all work still ends, only later, so nothing here is a failure."""

from datetime import datetime, timedelta

from poolkeeper.aws.errors import AwsError, is_denial, message_of
from poolkeeper.domain.cluster.address import ClusterAddress
from poolkeeper.domain.cluster.checks import Verdict, passed, skipped, warning
from poolkeeper.domain.cluster.records import Cluster
from poolkeeper.services.context import Context
from poolkeeper.store.deliveries import last_delivery

# Between CloudFormation's clock and a function's.
_SKEW = timedelta(seconds=5)


def check_events(context: Context, at: ClusterAddress, cluster: Cluster | None) -> Verdict:
    settings = context.settings
    forwarded = (at.account, at.region) != (settings.account, settings.aws_region)
    if forwarded and (broken := _broken_forwarding(context, at)):
        return broken
    arrived, changed = last_delivery(context.store.table, at.account, at.region), _last_change(context, cluster)
    if changed and (not arrived or arrived < changed - _SKEW):
        return _polling(
            context,
            f"no stack event has arrived since the cluster's stack changed at {changed:%Y-%m-%d %H:%M:%S} UTC",
            "If the rule is newer than that, check again after the next change of a pool. Otherwise see its "
            "FailedInvocations metric, and the queue of undelivered events",
        )
    if arrived:
        return passed(f"the last stack event from there arrived at {arrived:%Y-%m-%d %H:%M:%S} UTC")
    return (
        passed("forwarding is set up; no stack has sent an event yet") if forwarded else skipped("it has no stack yet")
    )


def _broken_forwarding(context: Context, at: ClusterAddress) -> Verdict | None:
    inlet, place = (
        context.aws_in(context.settings.aws_region).forwarding.bus_policy(context.settings.event_bus_name),
        f"account {at.account}, region {at.region}",
    )
    try:
        rules = context.aws_in(at.region, at.role_arn).forwarding.rules_sending_to(inlet.arn)
    except AwsError as error:
        if not is_denial(error):
            raise
        return warning(
            f"the rules of {place} cannot be read: {message_of(error)}", "Allow that call, to have them checked"
        )
    if not rules:
        return _polling(
            context, f"no rule in {place} forwards to {inlet.arn}", f"Deploy templates/target-account.yaml in {place}"
        )
    if not any(rules.values()):
        name = min(rules)
        return _polling(
            context, f"rule {name} is disabled", f"Enable it: aws events enable-rule --region {at.region} --name {name}"
        )
    if at.account not in {context.settings.account, *inlet.accounts} and not inlet.admits_organization:
        remedy = f"Add {at.account} to this deployment's AllowedAccounts parameter"
        return _polling(context, f"{inlet.arn} does not admit account {at.account}", remedy)
    return None


def _last_change(context: Context, cluster: Cluster | None) -> datetime | None:
    if not cluster or not cluster.stack.id or not context.aws(cluster).stacks.describe(cluster.stack.id):
        return None
    return next((event.at for event in context.aws(cluster).stacks.events(cluster.stack.id) if event.of_stack), None)


def _polling(context: Context, cause: str, remedy: str) -> Verdict:
    seconds = context.settings.stack_poll_seconds
    return warning(f"{cause}. Operations still finish, by polling their stacks every {seconds} s", remedy)
