"""The HTTPS door: every request that may change something."""

from poolkeeper.runtime import cold_start

# isort: split
import json
import re
from collections.abc import Callable
from typing import Any, TypeVar

from aws_lambda_powertools.utilities.typing import LambdaContext

from poolkeeper.domain import limits
from poolkeeper.domain.adoption.groups import AdoptRequest
from poolkeeper.domain.cluster.checks import CheckReport, CheckRequest
from poolkeeper.domain.cluster.holds import Freeze, FreezeRequest
from poolkeeper.domain.document import document
from poolkeeper.domain.errors import Invalid
from poolkeeper.domain.fleet.campaign import Campaign, CampaignReply, StartedCampaign
from poolkeeper.domain.fleet.campaign_requests import ApproveRequest, CampaignRequest, ResumeCampaignRequest
from poolkeeper.domain.logs.collection import CollectionView, LogsRequest
from poolkeeper.domain.model import Model, Reasoned
from poolkeeper.domain.operation.fleet_pause import FleetView
from poolkeeper.domain.operation.operation import Operation
from poolkeeper.domain.parsing import Document, parse
from poolkeeper.domain.pool import requests
from poolkeeper.domain.scaling.requests import DeleteNodesRequest, ScaleRequest
from poolkeeper.domain.views import Accepted, Planned
from poolkeeper.runtime.http import BOOLEAN, CAMPAIGN, CLUSTER, OPERATION, POOL, TEXT, Api, Call, Query
from poolkeeper.runtime.logs import logger
from poolkeeper.runtime.wiring import wiring
from poolkeeper.services.clusters.checks.cluster_check import check_cluster
from poolkeeper.services.clusters.registration import forget_cluster
from poolkeeper.services.context import Context
from poolkeeper.services.execution import control, fleet_pause
from poolkeeper.services.fleet import campaign_control, freezes
from poolkeeper.services.fleet.campaign_admission import admit_campaign
from poolkeeper.services.operations.admit import admit
from poolkeeper.services.planning.request import Action, Request
from poolkeeper.services.pools.logs import collect_logs

R = TypeVar("R", bound=Reasoned)
WORK: dict[int, type[Model] | None] = {202: Accepted, 200: Planned}
PLANNED: Query = {"dryRun": BOOLEAN, "plan": TEXT}
NUMBER = {"type": "integer", "minimum": 0}
DRAIN: Query = {
    "drainTimeout": NUMBER,
    "force": BOOLEAN,
    "failOnError": BOOLEAN,
    "podSelector": TEXT,
    "waitForJobs": BOOLEAN,
    "jobTimeout": NUMBER,
    "successorFirst": TEXT,
}
HEALTH: Query = {"healthSoak": NUMBER, "healthTimeout": NUMBER, "healthAlarms": TEXT, "healthGates": TEXT}
HARM: Query = {"accept": TEXT}
LISTS = ("accept", "healthAlarms", "healthGates")
PACE: Query = {
    "maxSurge": TEXT,
    "maxUnavailable": TEXT,
    "maxBatchSize": NUMBER,
    "joinTimeout": NUMBER,
    "onFailure": TEXT,
    "inWindow": BOOLEAN,
}

api = Api()


@api.route("PUT", CLUSTER, WORK, requests.RegisterRequest, PLANNED)
def register_cluster(call: Call) -> Model | None:
    return _submit("register", call, call.body)


@api.route("DELETE", CLUSTER, {204: None})
def forget(call: Call) -> None:
    forget_cluster(wiring(), call.path["cluster"])


@api.route("PATCH", CLUSTER, WORK, document.UpgradeRequest, PLANNED)
def upgrade_cluster(call: Call) -> Model | None:
    return _submit("upgrade", call, call.body)


@api.route("POST", f"{CLUSTER}/plan", {200: Planned}, document.ClusterDocument)
def plan_document(call: Call) -> Model | None:
    return _submit("prune", call, call.body, dry_run=True)


@api.route("POST", f"{CLUSTER}/apply", WORK, document.ClusterDocument, PLANNED)
def apply_document(call: Call) -> Model | None:
    return _submit("apply", call, call.body)


@api.route("POST", f"{CLUSTER}/apply/prune", WORK, document.ClusterDocument, PLANNED)
def apply_and_prune(call: Call) -> Model | None:
    return _submit("prune", call, call.body)


@api.route("POST", f"{CLUSTER}/decommission", WORK, document.DecommissionRequest, PLANNED)
def decommission_cluster(call: Call) -> Model | None:
    return _submit("decommission", call, call.body)


@api.route("POST", f"{CLUSTER}/check", {200: CheckReport}, CheckRequest)
def check(call: Call) -> CheckReport:
    return check_cluster(wiring(), call.path["cluster"], call.body)


@api.route("POST", f"{CLUSTER}/nodepools", WORK, requests.CreateRequest, PLANNED)
def create_pools(call: Call) -> Model | None:
    return _submit("create", call, call.body)


@api.route("PATCH", POOL, WORK, requests.UpdateRequest, PLANNED)
def update_pool(call: Call) -> Model | None:
    return _submit("update", call, call.body)


@api.route("POST", f"{POOL}/plan", {200: Planned}, requests.UpdateRequest)
def plan_update(call: Call) -> Model | None:
    return _submit("update", call, call.body, dry_run=True)


@api.route("POST", f"{POOL}/rollback", WORK, requests.RollbackRequest, PLANNED)
def roll_pool_back(call: Call) -> Model | None:
    return _submit("rollback", call, call.body)


@api.route("POST", f"{POOL}/repair", WORK, requests.OptionsRequest, PLANNED)
def repair_pool(call: Call) -> Model | None:
    return _submit("repair", call, call.body)


@api.route("POST", f"{POOL}/logs", {202: CollectionView}, LogsRequest)
def collect_pool_logs(call: Call) -> CollectionView:
    collection = collect_logs(wiring(), call.path["cluster"], call.path["pool"], call.body)
    logger.info("Collecting logs as %s", collection.id, extra={"caller": call.caller})
    return collection


@api.route("POST", f"{POOL}/scale", WORK, ScaleRequest, PLANNED)
def scale_pool(call: Call) -> Model | None:
    return _submit("scale", call, call.body)


@api.route("POST", f"{POOL}/nodes/delete", WORK, DeleteNodesRequest, PLANNED)
def delete_nodes(call: Call) -> Model | None:
    return _submit("delete-nodes", call, call.body)


@api.route("POST", f"{POOL}/adopt", WORK, AdoptRequest, PLANNED)
def adopt_pool(call: Call) -> Model | None:
    return _submit("adopt", call, call.body)


@api.route("POST", f"{POOL}/release", WORK, Reasoned, PLANNED)
def release_pool(call: Call) -> Model | None:
    return _submit("release", call, call.body)


@api.route("DELETE", POOL, {**WORK, 204: None}, query={**PLANNED, **DRAIN, **PACE, **HEALTH, **HARM, "reason": TEXT})
def delete_pool(call: Call) -> Model | None:
    if call.body:
        raise Invalid.of("body", "a DELETE takes its options as query parameters")
    drain = {name.replace("drainTimeout", "timeout"): value for name, value in _options(call, DRAIN).items()}
    health = {name.removeprefix("health").lower(): value for name, value in _options(call, HEALTH).items()}
    options = _options(call, {**PACE, **HARM}) | {"drain": drain, "health": health}
    return _submit("delete", call, {"options": options, "reason": call.query.get("reason")})


@api.route("POST", f"{OPERATION}/pause", {202: Accepted}, Reasoned)
def pause_operation(call: Call) -> Accepted:
    reason = parse(Reasoned, call.body).reason
    return _accepted(
        control.pause_operation(
            wiring(), call.path["cluster"], call.path["id"], call.caller, _control_key(call), reason
        )
    )


@api.route("POST", f"{OPERATION}/resume", {202: Accepted}, requests.ResumeRequest)
def resume_operation(call: Call) -> Accepted:
    asked = parse(requests.ResumeRequest, call.body)
    return _accepted(
        control.resume_operation(
            wiring(), call.path["cluster"], call.path["id"], asked, call.caller, _control_key(call)
        )
    )


@api.route("POST", f"{OPERATION}/cancel", {202: Accepted}, requests.CancelRequest)
def cancel_operation(call: Call) -> Accepted:
    asked = parse(requests.CancelRequest, call.body)
    return _accepted(
        control.cancel_operation(
            wiring(),
            call.path["cluster"],
            call.path["id"],
            bool(asked.rollback),
            call.caller,
            _control_key(call),
            asked.reason,
        )
    )


@api.route("POST", f"{OPERATION}/hooks/<hook>", {202: Accepted}, requests.HookAnswer)
def answer_hook(call: Call) -> Accepted:
    asked = parse(requests.HookAnswer, call.body)
    return _accepted(
        control.answer_hook(wiring(), call.path["cluster"], call.path["id"], call.path["hook"], asked, call.caller)
    )


@api.route("POST", "/v1/fleet/pause", {200: FleetView}, Reasoned)
def pause_fleet(call: Call) -> FleetView:
    return fleet_pause.pause_fleet(wiring(), call.caller, _fleet_reason(call))


@api.route("POST", "/v1/fleet/resume", {200: FleetView}, Reasoned)
def resume_fleet(call: Call) -> FleetView:
    return fleet_pause.resume_fleet(wiring(), call.caller, _fleet_reason(call))


@api.route("POST", f"{CLUSTER}/freeze", {200: Freeze}, FreezeRequest)
def freeze_cluster(call: Call) -> Freeze:
    freeze = freezes.freeze_cluster(wiring(), call.path["cluster"], call.body, call.caller)
    logger.info(freeze.told(call.path["cluster"]), extra={"caller": call.caller})
    return freeze


@api.route("DELETE", f"{CLUSTER}/freeze", {204: None}, query={"reason": TEXT})
def lift_freeze(call: Call) -> None:
    reason = parse(Reasoned, {"reason": call.query.get("reason")}).reason
    freezes.lift_freeze(wiring(), call.path["cluster"])
    logger.info("Lifted the freeze of %s", call.path["cluster"], extra={"caller": call.caller, "reason": reason})


@api.route("POST", "/v1/campaigns", {202: StartedCampaign, 200: CampaignReply, 204: None}, CampaignRequest, PLANNED)
def start_campaign(call: Call) -> Model | None:
    dry_run, plan = call.flag("dryRun"), call.query.get("plan")
    campaign = admit_campaign(wiring(), call.body, call.caller, _idempotency_key(call), dry_run, plan)
    return campaign and (CampaignReply if dry_run else StartedCampaign)(campaign=campaign.view())


@api.route("POST", f"{CAMPAIGN}/approve", {202: StartedCampaign}, ApproveRequest)
def approve_stage(call: Call) -> StartedCampaign:
    return _steer(call, campaign_control.approve_stage, ApproveRequest)


@api.route("POST", f"{CAMPAIGN}/pause", {202: StartedCampaign}, Reasoned)
def pause_campaign(call: Call) -> StartedCampaign:
    return _steer(call, campaign_control.pause_campaign, Reasoned)


@api.route("POST", f"{CAMPAIGN}/resume", {202: StartedCampaign}, ResumeCampaignRequest)
def resume_campaign(call: Call) -> StartedCampaign:
    return _steer(call, campaign_control.resume_campaign, ResumeCampaignRequest)


@api.route("POST", f"{CAMPAIGN}/cancel", {202: StartedCampaign}, requests.CancelRequest)
def cancel_campaign(call: Call) -> StartedCampaign:
    return _steer(call, campaign_control.cancel_campaign, requests.CancelRequest)


def _steer(call: Call, change: Callable[[Context, str, R, str], Campaign], model: type[R]) -> StartedCampaign:
    return StartedCampaign(campaign=change(wiring(), call.path["id"], parse(model, call.body), call.caller).view())


def _idempotency_key(call: Call) -> str | None:
    key = call.event.headers.get("Idempotency-Key")
    if key is not None and not 1 <= len(key) <= 256:
        raise Invalid.of("Idempotency-Key", "must have 1 to 256 characters")
    return key and f"https {key}"


def _fleet_reason(call: Call) -> str | None:
    if call.body.keys() - {"reason"}:
        raise Invalid.of("body", "this route takes only a reason; it acts on every cluster")
    reason = parse(Reasoned, call.body).reason or None
    logger.info("Asked for %s", call.event.path, extra={"caller": call.caller, "reason": reason})
    return reason


def _submit(action: Action, call: Call, body: Document, dry_run: bool = False) -> Model | None:
    request = Request(
        action=action,
        cluster=call.path["cluster"],
        pool=call.path.get("pool"),
        body=body,
        requested_by=call.caller,
        idempotency_key=_idempotency_key(call),
        dry_run=dry_run or call.flag("dryRun"),
        approved_plan=call.query.get("plan"),
    )
    result = admit(wiring(), request)
    return _accepted(result) if isinstance(result, Operation) else Planned(plan=result) if result else None


def _control_key(call: Call) -> control.Keyed | None:
    key = call.event.headers.get("Idempotency-Key")
    return control.Keyed(key, json.dumps([call.event.path, call.body], sort_keys=True)) if key else None


def _accepted(operation: Operation) -> Accepted:
    return Accepted(operation=operation.view())


def _options(call: Call, known: Query) -> Document:
    def value(name: str, text: str) -> object:
        if known[name] is BOOLEAN:
            return call.flag(name)
        if name in LISTS:
            return list(filter(None, text.split(",")))
        return int(text) if name != "podSelector" and re.fullmatch("-?[0-9]{1,9}", text) else text

    return {name: value(name, text) for name, text in call.query.items() if name in known}


@logger.inject_lambda_context(clear_state=True)
def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    wiring().acting_for("api")
    wiring().answer_within(limits.KUBERNETES_SECONDS)
    return api.resolve(event, context)


cold_start.imports_are_done()
