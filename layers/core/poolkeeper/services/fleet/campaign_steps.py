"""The step of a campaign's state machine: note how its operations stand, judge the stage, and start what is due."""

import json
import math
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from poolkeeper.aws.errors import AWS_FAILURES
from poolkeeper.domain.errors import Conflict, NotFound, WriteConflict, some_of
from poolkeeper.domain.fleet.campaign import Campaign, Stage, Target
from poolkeeper.domain.parsing import read_json
from poolkeeper.domain.pool.requests import ResumeRequest
from poolkeeper.services.context import Context
from poolkeeper.services.execution import control
from poolkeeper.services.execution.run import DONE, Outcome
from poolkeeper.services.fleet import campaign_targets as targets
from poolkeeper.services.fleet.campaign_admission import (
    admit_campaign,
    name_next_execution,
    save_campaign,
    start_execution,
)
from poolkeeper.services.fleet.campaign_soak import last_arrival, pools_by_health
from poolkeeper.store.fleet_pause import read_pause

# A step adds about ten events to a history that ends at 25,000.
_STEPS_PER_EXECUTION = 1000
# An admission may take half of what is left of the function's minute.
_ADMITTING_SECONDS = 20
# Admissions that start together read AWS together.
_ADMISSIONS_PER_STEP = 10
_POLLS_WHILE_ROLLING, _POLLS_WHILE_WAITING, _POLLS_WHILE_PAUSED = 3, 12, 60


def begin_campaign(context: Context, given: Any, execution: str) -> str | None:
    """Returns the campaign's id. An execution that someone starts by hand has the request as its input."""
    document = read_json(json.dumps(given).encode())
    if document.keys() == {"campaignId"}:
        return str(document["campaignId"])
    campaign = admit_campaign(context, document, execution, f"execution {execution}", execution=execution)
    return campaign.id if campaign else None


def take_campaign_step(context: Context, campaign_id: str, execution: str, steps: int) -> Outcome:
    """`steps` is how many the execution has taken, which it counts so that a step without news writes nothing."""
    campaign = context.require_campaign(campaign_id)
    if campaign.finished or campaign.execution_arn != execution:
        return DONE
    try:
        before, seconds = campaign.model_dump_json(), _Step(context, campaign).take()
        campaign.is_idle = seconds is None
        if renews := seconds is not None and steps >= _STEPS_PER_EXECUTION:
            name_next_execution(context, campaign)
        if campaign.model_dump_json() != before:
            save_campaign(context, campaign)
    except WriteConflict:
        return Outcome(next="working")
    if renews:
        start_execution(context, campaign)
    return DONE if renews or seconds is None else Outcome(next="working", seconds=seconds)


@dataclass
class _Step:
    context: Context
    campaign: Campaign

    def take(self) -> int | None:
        """Returns when to look again. None means that only a person can change anything."""
        campaign = self.campaign
        if campaign.status == "PENDING":
            campaign.status = "RUNNING"
        self._find_admitted()
        try:
            # A roll may take hours, or sleep for days until its window opens.
            if not (campaign.abort or campaign.stops_operations):
                self._check_recall(campaign.targets_under_way())
        except targets.Recalled as recall:
            self._pause_for(recall)
        self._follow_operations()
        if (campaign.abort or campaign.status == "PAUSED") and self._may_yet_be_admitted():
            return self._polls(1)
        if campaign.status == "PAUSED":
            return self._polls(_POLLS_WHILE_PAUSED) if any(campaign.targets_under_way()) else None
        if campaign.abort and not self._wind_down():
            campaign.status_message = "Cancelling its operations"
            return self._polls(_POLLS_WHILE_ROLLING)
        if not (stage := campaign.stage):
            self._finish()
            return None
        try:
            return self._work_on(stage)
        except targets.Recalled as recall:
            self._pause_for(recall)
            return 0

    def _work_on(self, stage: Stage) -> int | None:
        campaign, unended = self.campaign, [target for target in stage.targets if not target.ended]
        if stage.approval and not stage.approved_by and unended:
            stage.status = "AWAITING_APPROVAL"
            approve = f"poolkeeper campaign approve {campaign.id} --stage {stage.name}"
            campaign.status_message = f"Stage {stage.name} awaits approval. To give it, run: {approve}"
            return None
        if why := self._why_to_pause(stage):
            campaign.pause(why)
            stage.status, stage.soak_ends_at = "PAUSED", None
            return 0
        if not unended:
            return self._soak(stage)
        stage.status = "RUNNING"
        if pause := read_pause(self.context.store.table):
            campaign.status_message = f"Waiting: the fleet is paused by {pause.by}"
            return self._polls(_POLLS_WHILE_WAITING)
        has_more = self._start_due(stage)
        self._tell(stage)
        if has_more:
            return self._polls(1)
        rolling = any(target.status in ("PENDING", "RUNNING") for target in unended)
        return self._polls(_POLLS_WHILE_ROLLING if rolling else _POLLS_WHILE_WAITING)

    def _why_to_pause(self, stage: Stage) -> str | None:
        if len(failed := stage.failures) > stage.tolerated_failures:
            more = f" ({len(failed) - 1} more have failed.)" if failed[1:] else ""
            cause = f"{failed[0]} of stage {stage.name} has failed: {failed[0].reason}{more}"
            return f"{cause} A resume tries it again, unless it skips it."
        states = (
            self.context.aws_in(self.context.settings.aws_region).alarms.states(stage.alarms) if stage.alarms else {}
        )
        if firing := [name for name in stage.alarms or [] if states.get(name, "ALARM") == "ALARM"]:
            return f"Alarm {', '.join(firing)} of stage {stage.name} is firing, or is gone. Mend the cause, or cancel."
        return None

    def _start_due(self, stage: Stage) -> bool:
        """Returns whether it has left some for the next step. A cluster that waits takes no part of the concurrency."""
        began, admitted = self.context.clock.now(), 0
        busy = {target.cluster for target in stage.targets if target.is_under_way}
        obstacles: dict[str, Target] = {}
        for target in stage.targets:
            if len(busy) >= stage.concurrency:
                return False
            if target.status != "WAITING" or target.cluster in busy or target.not_before > began:
                continue
            if first := obstacles.get(target.cluster):
                target.reason, target.not_before = first.reason, first.not_before
                continue
            if admitted >= _ADMISSIONS_PER_STEP or self.context.clock.now() > began + _ADMITTING_SECONDS:
                return True
            if targets.start(self.context, self.campaign, stage, target):
                obstacles[target.cluster] = target
            if target.is_under_way:
                busy.add(target.cluster)
                admitted += 1
            if target in stage.failures:
                return True
        return all(target.ended for target in stage.targets)

    def _tell(self, stage: Stage) -> None:
        done = sum(target.ended for target in stage.targets)
        told = f"Stage {stage.name}: {done} of {len(stage.targets)} done"
        held = (target for target in stage.targets if target.reason and not target.ended)
        first = min(held, key=lambda target: not target.is_under_way, default=None)
        self.campaign.status_message = f"{told}. {first} waits: {first.reason}" if first else told

    def _soak(self, stage: Stage) -> int:
        now = self.context.clock.timestamp()
        if stage.soak and (ends_at := stage.soak_ends_at or self._end_of_soak(stage, now)):
            stage.status, stage.soak_ends_at, watched = "SOAKING", ends_at, stage.running_the_release
            self._check_recall(watched)
            if (left := (ends_at - now).total_seconds()) > 0:
                self.campaign.status_message = f"Stage {stage.name} soaks until {ends_at:%Y-%m-%d %H:%M} UTC"
                return min(math.ceil(left), self._polls(_POLLS_WHILE_WAITING))
            pools = pools_by_health(self.context, watched, ends_at - timedelta(seconds=stage.soak))
            if degraded := pools.get("DEGRADED"):
                why = f"After the soak of stage {stage.name}, {some_of(degraded)} is degraded. Mend that, or cancel."
                self.campaign.pause(why)
                stage.status, stage.soak_ends_at = "PAUSED", None
                return 0
            if unknown := pools.get("UNKNOWN"):
                self.campaign.status_message = (
                    f"Stage {stage.name} soaks on: the health of {some_of(unknown)} is unknown"
                )
                return self._polls(_POLLS_WHILE_WAITING)
        stage.status = "FAILED" if stage.undoes and stage.failures else "SUCCEEDED"
        return 0

    def _end_of_soak(self, stage: Stage, now: datetime) -> datetime | None:
        """Pools that had the release already, as from a campaign that was cancelled, owe the rest of their soak."""
        soak = timedelta(seconds=stage.soak)
        if any(target.status == "SUCCEEDED" for target in stage.targets):
            return now + soak
        has_more = any(not target.ended for its in self.campaign.stages for target in its.targets)
        arrived = last_arrival(self.context, stage.running_the_release) if has_more else None
        return arrived + soak if arrived and arrived + soak > now else None

    def _check_recall(self, among: Iterable[Target]) -> None:
        for target in {target.image: target for target in among if target.image}.values():
            with suppress(NotFound, *AWS_FAILURES):  # It is checked again before every operation.
                targets.check_recall(self.context, self.context.require_cluster(target.cluster), target)

    def _pause_for(self, recall: targets.Recalled) -> None:
        exposed = [str(one) for stage in self.campaign.stages for one in stage.targets if one.operation_id]
        reached = f"It has reached {some_of(exposed)}" if exposed else "It has reached no pool"
        self.campaign.pause(f"{recall}. {reached}.", stops_operations=True, can_go_on=False)

    def _find_admitted(self) -> None:
        """A step may have admitted operations, and then died, or lost its write to a pause or a cancel."""
        if not (stage := self.campaign.stage):
            return
        for target in (target for target in stage.targets if target.status == "WAITING" and target.is_claimed):
            targets.find_admitted(self.context, self.campaign, stage, target)

    def _may_yet_be_admitted(self) -> bool:
        claimed = (
            one.is_claimed and one.status == "WAITING" for stage in self.campaign.stages for one in stage.targets
        )
        return self.context.clock.now() < self.campaign.not_before and any(claimed)

    def _follow_operations(self) -> None:
        context, campaign, by = self.context, self.campaign, targets.requester_of(self.campaign)
        for stage, target in [(its, one) for its in campaign.stages for one in its.targets if one.is_under_way]:
            if not (operation := context.store.operation(target.cluster, target.operation_id or "")):
                target.show("FAILED", "Its operation has expired, so how it ended is not known.")
                continue
            if operation.status == "PENDING":  # The step that admitted it may have died before it could start it.
                context.workflows.start(operation.execution_arn, operation.cluster, operation.id)
            with suppress(Conflict):  # It has ended, or is past the point where this applies.
                if campaign.abort and not stage.undoes and not (operation.finished or operation.abort):
                    operation = control.cancel_operation(context, target.cluster, operation.id, campaign.rolls_back, by)
                elif (
                    campaign.stops_operations
                    and operation.has_work_to_stop
                    and operation.id not in campaign.paused_operations
                ):
                    operation = control.pause_operation(context, target.cluster, operation.id, by)
            if campaign.stops_operations and operation.controls and operation.controls[-1].by == by:
                campaign.paused_operations = sorted({*campaign.paused_operations, operation.id})
            elif operation.id in campaign.paused_operations and not (campaign.stops_operations or campaign.abort):
                with suppress(Conflict):
                    operation = control.resume_operation(context, target.cluster, operation.id, ResumeRequest(), by)
            targets.follow(target, operation)
        if not campaign.stops_operations:
            campaign.paused_operations = []

    def _wind_down(self) -> bool:
        """Returns whether the stages that were asked for have all ended. A rollback's stages then follow them."""
        campaign, asked = self.campaign, [stage for stage in self.campaign.stages if not stage.undoes]
        for target in (target for stage in asked for target in stage.targets if target.status == "WAITING"):
            target.show("SKIPPED", "The campaign was cancelled.")
        if any(target.is_under_way for stage in asked for target in stage.targets):
            return False
        for left in (stage for stage in asked if not stage.ended):
            left.status = "CANCELLED" if any(target.operation_id for target in left.targets) else "SKIPPED"
        if campaign.rolls_back and len(asked) == len(campaign.stages):
            campaign.stages += filter(lambda stage: stage.targets, map(_undoing, reversed(asked)))
        return True

    def _finish(self) -> None:
        campaign = self.campaign
        counts = Counter(one.status.lower() for stage in campaign.stages if not stage.undoes for one in stage.targets)
        message = f"Targets: {', '.join(f'{count} {status}' for status, count in sorted(counts.items()))}."
        if stuck := [str(target) for stage in campaign.stages if stage.undoes for target in stage.failures]:
            message += f" These could not be rolled back: {some_of(stuck)}."
        campaign.status = "SUCCEEDED" if not campaign.abort else "FAILED" if stuck else campaign.abort.status
        campaign.status_message = f"{campaign.abort.message} {message}" if campaign.abort else message
        campaign.finished_at = self.context.clock.timestamp()

    def _polls(self, count: int) -> int:
        return count * self.context.settings.node_poll_seconds


def _undoing(stage: Stage) -> Stage:
    """An operation that failed or was cancelled may have stopped half-way, so each pool is looked at in its turn."""
    back = [
        Target(cluster=one.cluster, node_pool=one.node_pool, image=one.previous_image, previous_image=one.image)
        for one in stage.targets
        if one.operation_id
    ]
    return Stage(
        name=f"{stage.name} (rollback)",
        concurrency=stage.concurrency,
        tolerated_failures=len(back),
        targets=back,
        undoes=True,
    )
