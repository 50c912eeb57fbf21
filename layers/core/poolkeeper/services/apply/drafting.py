"""Drafting an operation on a whole cluster."""

from dataclasses import replace
from datetime import datetime

from poolkeeper.domain.document import REGISTRATION_FIELDS, ClusterDocument
from poolkeeper.domain.errors import Conflict, Invalid
from poolkeeper.domain.names import cluster_stack_name
from poolkeeper.domain.operation import OperationType
from poolkeeper.domain.options import Options, OptionsInput
from poolkeeper.domain.parsing import parse
from poolkeeper.domain.plan import Change, Plan, plan_id
from poolkeeper.domain.plan_size import fitted
from poolkeeper.domain.records import Cluster, StackRef
from poolkeeper.domain.requests import ClusterDefaults
from poolkeeper.domain.tasks import Proposal
from poolkeeper.domain.work import Work
from poolkeeper.services.admission.clusters import draft_registration
from poolkeeper.services.admission.planner import Planner
from poolkeeper.services.admission.request import Draft, Request
from poolkeeper.services.apply.documents import plan_document
from poolkeeper.services.apply.site import Site
from poolkeeper.services.chores.control_plane import is_yet_to_be_made
from poolkeeper.services.context import Context

_THE_WAY_THERE = ("roleArn", "relayFunctionArn")


def draft_apply(
    context: Context, request: Request, new_id: str, now: datetime, deadline: float
) -> tuple[Draft, Planner]:
    document = parse(ClusterDocument, request.body)
    if document.name != request.cluster:
        raise Invalid.of("name", f"is {document.name}, but the request is for cluster {request.cluster[:100]}")
    if document.prune and request.action != "prune":
        raise Invalid.of("prune", "is taken only at apply/prune, so that the right to remove can be granted apart")
    stored = context.store.cluster(request.cluster) if document.region else context.require_cluster(request.cluster)
    if stored:
        refuse_if_held(stored)
    anew = bool(document.control_plane) and is_yet_to_be_made(context, stored or _unregistered(context, document, now))
    cluster, registration = _registration(context, request, document, stored, anew, now)
    site = Site(
        Planner(context, cluster, now, deadline), None if anew else context.aws(cluster).eks.describe(cluster.eks_name)
    )
    plan_document(site, document, registration)
    return drafted(site, "apply", stored or cluster, document.options, new_id), site.planner


def refuse_if_held(cluster: Cluster) -> None:
    if holder := cluster.apply_id or cluster.operation_id:
        message = f"Cluster {cluster.name} is held by operation {holder}. Wait for it, or cancel it."
        raise Conflict("OperationInProgress", message)


def drafted(site: Site, kind: OperationType, cluster: Cluster, options: OptionsInput | None, new_id: str) -> Draft:
    if site.violations:
        raise Invalid(site.violations)
    proposals = list(site.tree.proposals.values())
    payloads = {key: proposal.payload for key, proposal in site.tree.proposals.items()}
    plan = Plan(
        id=plan_id(kind, cluster.name, payloads),
        changes=[change for proposal in proposals for change in proposal.changes],
        nodes_to_replace=sum(proposal.nodes_to_replace for proposal in proposals),
        nodes_to_retire=[node for proposal in proposals for node in proposal.nodes_to_retire][:100],
        steps=[proposal.summary for proposal in proposals],
        tasks=site.tree.tasks,
        blockers=site.blockers + [blocker for proposal in proposals for blocker in proposal.blockers],
        warnings=site.warnings + [warning for proposal in proposals for warning in proposal.warnings],
    )
    work = Work(turned_at=site.planner.now.timestamp())
    return Draft(new_id, kind, cluster, work, fitted(plan), Options().overridden(options), payloads)


def _registration(
    context: Context, request: Request, document: ClusterDocument, stored: Cluster | None, anew: bool, now: datetime
) -> tuple[Cluster, Proposal | None]:
    """The cluster as it will be registered, and the task for that unless it is so already."""
    body = {name: value for name, value in document.wire().items() if name in REGISTRATION_FIELDS}
    for name in _THE_WAY_THERE:
        # Whoever may only apply must not be able to send our tokens elsewhere.
        if stored and stored.identity and body.get(name) not in (None, stored.wire().get(name)):
            raise Invalid.of(name, "differs from the cluster's; only `poolkeeper cluster register` changes it")
    was = _as_registered(stored) if stored and stored.identity and stored.status != "ERROR" else {}
    changes = [
        Change(field=name, before=was.get(name), after=value, effect="in-place")
        for name, value in body.items()
        if (was.get(name) or None) != (value or None) and not (name == "encryptedFiles" and was.get(name))
    ]
    if stored and was and not changes:
        return stored, None
    body.setdefault("region", stored.region if stored else None)
    proposal = Proposal("register", f"Register cluster {document.name}", body, changes)
    if anew:
        return stored or _unregistered(context, document, now), proposal
    draft = draft_registration(context, replace(request, action="register", body=body), "planned", now)
    assert isinstance(draft.subject, Cluster)
    proposal.blockers = draft.plan.blockers
    return draft.subject, proposal


def _as_registered(cluster: Cluster) -> dict[str, object]:
    return {name: value for name, value in cluster.wire().items() if name in REGISTRATION_FIELDS}


def _unregistered(context: Context, document: ClusterDocument, now: datetime) -> Cluster:
    eks_name, settings = document.eks_name or document.name, context.settings
    assert document.region
    return Cluster(
        name=document.name,
        eks_name=eks_name,
        account=document.role_arn.split(":")[4] if document.role_arn else settings.account,
        region=document.region,
        role_arn=document.role_arn,
        kubernetes_version=document.version or "",
        defaults=document.defaults or ClusterDefaults(),
        stack=StackRef(name=cluster_stack_name(settings.deployment, document.name, eks_name)),
        status="CREATING",
        created_at=now,
        updated_at=now,
    )
