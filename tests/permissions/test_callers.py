"""The sample policies in templates/callers, against every route and some awkward names."""

import json
import re

from tests.permissions.evaluator import Need, Question, allowed
from tests.permissions.recording import ROOT, Role
from tests.permissions.templates import HERE, home

C = "/v1/clusters/{cluster}"
P, OPERATION = f"{C}/nodepools/{{pool}}", f"{C}/operations/{{id}}"
# With the routes that are reserved for later, so that a policy that is deployed today stays right.
PLANS = {f"POST {C}/plan", f"POST {P}/plan", f"POST {C}/check"}
CHANGES = {
    *(f"PUT {C}", f"PATCH {C}", f"POST {C}/apply", f"POST {C}/nodepools", f"PATCH {P}", "POST /v1/fleet/pause"),
    *(f"POST {P}/{verb}" for verb in ("scale", "repair", "logs", "adopt", "rollback")),
    *(f"POST {C}/freeze", f"POST {OPERATION}/hooks/{{hook}}", "POST /v1/campaigns"),
    *(f"POST /v1/campaigns/{{id}}/{verb}" for verb in ("pause", "resume", "cancel")),
    *(f"POST {OPERATION}/{verb}" for verb in ("pause", "resume", "cancel")),
}
DELETES = {f"DELETE {C}", f"DELETE {P}", f"POST {C}/apply/prune", f"POST {C}/decommission"}
DELETES |= {f"POST {P}/nodes/delete", f"POST {P}/release"}
SERVED = {
    f"{method.upper()} {path}"
    for path, methods in json.loads((ROOT / "docs/openapi.json").read_text())["paths"].items()
    for method in methods
}
READS = {route for route in SERVED if route.startswith("GET")} | {f"GET {C}/nodes/{{node}}", f"GET {C}/adoptable"}
ROUTES = (
    READS
    | PLANS
    | CHANGES
    | DELETES
    | {"POST /v1/fleet/resume", f"DELETE {C}/freeze", "POST /v1/campaigns/{id}/approve"}
)
# A wildcard crosses slashes, so a cluster or pool may be named like a part of a pattern.
NAMES = [("shop", "web"), ("shop-prod", "shop"), ("GET", "plan"), ("plan", "GET"), ("nodepools", "release")]
VALUES = {"PARTITION": "aws", "REGION": HERE.region, "ACCOUNT": HERE.account, "API_ID": "abc123"}
VALUES |= {"CLUSTER": "shop", "DEPLOYMENT": "poolkeeper", "SOURCE": "shop.pipeline"}


def caller(name):
    text = (ROOT / f"templates/callers/{name}.json").read_text()
    document = json.loads(re.sub("|".join(VALUES), lambda found: VALUES[found[0]], text))
    return Role(HERE.arn("iam", "role/caller"), {name: document})


def open_to(name):
    [stage] = home().of_type("AWS::ApiGateway::Stage").values()
    role, questions = caller(name), {}
    for route in ROUTES:
        for cluster, pool in NAMES:
            request = route.format(cluster=cluster, pool=pool, id="01J", node="i-1", hook="a1").replace(" ", "")
            arn = HERE.arn("execute-api", f"abc123/{stage['StageName']}/{request}")
            questions[route, cluster] = Question(role, Need("execute-api:Invoke", arn))
    return allowed(questions)


def everywhere(routes):
    return {(route, cluster) for route in routes for cluster, _ in NAMES}


def test_every_route_is_classed_here():
    assert SERVED <= ROUTES


def test_read_and_plan_changes_nothing():
    assert open_to("read-and-plan") == everywhere(READS | PLANS)


def test_no_deletes_does_the_rest_but_approve_a_stage_or_lift_a_pause_or_a_freeze():
    assert open_to("no-deletes") == everywhere(READS | PLANS | CHANGES)


def test_one_cluster_reaches_no_other_and_cannot_point_its_name_elsewhere():
    kept_back = {f"DELETE {C}/freeze", f"PUT {C}", f"DELETE {C}", f"POST {C}/decommission"}
    assert open_to("one-cluster") == {(route, "shop") for route in ROUTES - kept_back if C in route}


def test_the_bus_policy_sends_commands_under_one_source():
    def sending(source, kind):
        context = {"events:source": source, "events:detail-type": kind}
        return Question(caller("event-bus"), Need("events:PutEvents", home().arn("Bus"), context))

    questions = {
        "a command": sending("shop.pipeline", "Node Pool Command"),
        "under another's name": sending("payments", "Node Pool Command"),
        "a forged status": sending("shop.pipeline", "Operation Status Change"),
    }
    assert allowed(questions) == {"a command"}


def test_the_console_policy_starts_only_the_three_doors():
    machines = home().of_type("AWS::StepFunctions::StateMachine")
    questions = {
        name: Question(caller("console"), Need("states:StartExecution", home().arn(name))) for name in machines
    }
    assert allowed(questions) == {f"{verb}NodePoolMachine" for verb in ("Create", "Update", "Delete")}
