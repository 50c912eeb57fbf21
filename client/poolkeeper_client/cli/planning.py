"""`poolkeeper plan`, `plan show` and `schema`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

import typer

from poolkeeper_client.cli import exits, markdown
from poolkeeper_client.cli.arguments import FailOnRisk, Reason
from poolkeeper_client.cli.cluster_files import DocumentFlags
from poolkeeper_client.cli.connection import Connection, PlanConnection, PlanOutput
from poolkeeper_client.cli.documents import Document, Source
from poolkeeper_client.cli.failures import ClusterFailure, as_problem, in_words
from poolkeeper_client.cli.plans import has_work, show_plan, summary
from poolkeeper_client.cli.review import review, risk_in
from poolkeeper_client.cli.terminal import show, show_json, show_yaml, tell
from poolkeeper_client.cli.values import escaped
from poolkeeper_client.cluster_bodies import ClusterDocument
from poolkeeper_client.errors import ApiError, PoolkeeperError, UsageError

if TYPE_CHECKING:
    from poolkeeper_client.models import Plan

DetailedExitCode = Annotated[bool, typer.Option("--detailed-exitcode", help="Exit 4 if there is work.")]


def plan(
    *,
    files: DocumentFlags,
    out: Annotated[Path | None, typer.Option(metavar="PLAN", help="Save it, for `apply --plan`.")] = None,
    detailed_exitcode: DetailedExitCode = False,
    fail_on_risk: FailOnRisk = False,
    offline: Annotated[bool, typer.Option("--offline", help="Only check the documents, and print them.")] = False,
    reason: Reason = None,
    api: PlanConnection,
) -> None:
    """Show what applying cluster documents would do. It changes nothing."""
    if offline and (out or detailed_exitcode or fail_on_risk or api.output == "markdown"):
        raise UsageError("--offline knows nothing of the cluster, so it has no plan to save, show or judge.")
    if out and files.file and out.resolve() == files.file.resolve():
        raise UsageError(f"--out would overwrite the document, {out}.")
    if out and files.file and out.resolve().parent == files.file.resolve():
        raise UsageError(f"--out would put {out} among the documents. Save it outside {files.file}.")
    sources = files.read()
    several = files.are_several(sources)
    for source in sources:
        source.document |= {"reason": reason} if reason else {}
    if offline:
        return _check(sources, several, api)
    outcomes = [(source.document["name"], _plan_or_refusal(source, api)) for source in sources]
    plans = [found for _, found in outcomes if not isinstance(found, Exception)]
    # What has failed, or has risks that were forbidden, must not be left for a later step to apply.
    if out and len(plans) == len(sources) and not (fail_on_risk and any(risk_in("", each) for each in plans)):
        _save(out, sources, plans, several, api)
    elif out:
        tell(f"Nothing is saved as {out}.", "yellow")
    return _conclude(outcomes, several, api.output, fail_on_risk, detailed_exitcode)


def show_saved(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="What `plan --out` wrote.")],
    *,
    detailed_exitcode: DetailedExitCode = False,
    fail_on_risk: FailOnRisk = False,
    output: PlanOutput = "text",
) -> None:
    """Show a saved plan, without its documents. It needs no API and no credentials."""
    from poolkeeper_client.cli.saved_plans import SavedPlans, load_plans

    saved = load_plans(file)
    each = saved.clusters if isinstance(saved, SavedPlans) else [saved]
    outcomes: list[markdown.Outcome] = [(one.cluster, one.plan) for one in each]
    _conclude(outcomes, isinstance(saved, SavedPlans), output, fail_on_risk, detailed_exitcode)


def schema() -> None:
    """Print the JSON Schema of a cluster document, for editors."""
    from poolkeeper_client.offline import file_schema

    show_json(file_schema())


def _plan_or_refusal(source: Source, api: Connection) -> "Plan | PoolkeeperError":
    """One cluster's refusal does not hide the plans of the others."""
    try:
        with source.locating():
            return api.client.plan_apply(cast(ClusterDocument, source.document))
    except ApiError as error:
        return error


def _save(out: Path, sources: list[Source], plans: list["Plan"], several: bool, api: Connection) -> None:
    from poolkeeper_client.cli.saved_plans import save_plans

    save_plans(out, [(source.document, found) for source, found in zip(sources, plans, strict=True)], several)
    secret = " It holds the content of encrypted files." if any(_secret_files(s.document) for s in sources) else ""
    tell(f"Saved as {out}.{secret} To carry it out: {api.command('apply', '--plan', out)}")


def _conclude(
    outcomes: list["markdown.Outcome"], several: bool, output: str, fail_on_risk: bool, detailed_exitcode: bool
) -> None:
    [(cluster, first), *_] = outcomes
    if several:
        _review_several(outcomes, output, fail_on_risk)
    elif isinstance(first, Exception):
        raise first
    else:
        review(cluster, first, output, fail_on_risk)
    if detailed_exitcode and any(has_work(found) for _, found in outcomes if not isinstance(found, Exception)):
        raise typer.Exit(exits.CHANGES)


def _review_several(outcomes: list["markdown.Outcome"], output: str, fail_on_risk: bool) -> None:
    failures = [(cluster, found) for cluster, found in outcomes if isinstance(found, Exception)]
    for cluster, found in outcomes:
        if fail_on_risk and not isinstance(found, Exception) and (risk := risk_in(cluster, found)):
            failures.append((cluster, risk))
    listed = [
        {"cluster": cluster}
        | ({"problem": as_problem(found)} if isinstance(found, Exception) else {"plan": found.wire()})
        for cluster, found in outcomes
    ]
    if output == "markdown":
        markdown.show_plans(outcomes)
    elif output == "text":
        _show_several(outcomes)
    elif not failures:
        show_json({"clusters": listed})
    for cluster, error in failures:
        for line in in_words(error):
            tell(f"{cluster}: {line}" if isinstance(error, ApiError) else line, "red")
    if failures:
        raise ClusterFailure(failures[0][1], cluster=failures[0][0], clusters=listed)


def _show_several(outcomes: list["markdown.Outcome"]) -> None:
    for place, (cluster, found) in enumerate(outcomes):
        if place:
            show()
        if isinstance(found, Exception):
            show(f"Cluster {cluster}: could not be planned", "red")
        else:
            show(f"Cluster {cluster}: {summary(found)}", "bold")
            show_plan(found)


def _check(sources: list[Source], several: bool, api: Connection) -> None:
    documents = [_checked(source) for source in sources]
    if api.output == "json":
        listed = [{"cluster": document["name"], "document": document} for document in documents]
        show_json({"clusters": listed} if several else documents[0])
        return
    for place, document in enumerate(documents):
        if place:
            show("---")
        show_yaml(escaped(document))


def _checked(source: Source) -> Document:
    from poolkeeper_client.offline import normalised

    with source.locating():
        document = normalised(source.document)
    for file in _secret_files(document):
        for name in ("content", "contentBase64"):
            file.pop(name, None)
        tell(f"The content of {file['path']} is left out, because it is to be encrypted.", "yellow")
    return document


def _secret_files(document: Document) -> list[Document]:
    """Of a document that has passed."""
    pools = [*(document.get("nodePools") or {}).values(), document.get("defaults") or {}]
    files = [file for pool in pools for file in pool.get("files") or []]
    return [file for file in files if file.get("encrypted") and file.keys() & {"content", "contentBase64"}]
