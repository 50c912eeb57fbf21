"""The roles of templates/github-roles.yaml, against every route."""

import pytest

from tests.permissions.evaluator import Need, Question, allowed
from tests.permissions.templates import HERE, plain
from tests.permissions.test_callers import NAMES, OPERATION, PLANS, ROUTES, C

PLANNING = PLANS - {f"POST {C}/check"}
APPLYING = PLANNING | {f"POST {C}/apply", f"GET {OPERATION}", f"GET {OPERATION}/events"}


def roles(**parameters):
    return plain("github-roles.yaml", ApiId="abc123", Repository="shop/platform", **parameters).roles


def open_to(role):
    questions = {}
    for route in ROUTES:
        for cluster, pool in NAMES:
            request = route.format(cluster=cluster, pool=pool, id="01J", node="i-1", hook="a1").replace(" ", "")
            need = Need("execute-api:Invoke", HERE.arn("execute-api", f"abc123/api/{request}"))
            questions[route, cluster] = Question(role, need)
    return allowed(questions)


@pytest.mark.parametrize(
    ("role", "prune", "routes"),
    [
        ("PlanRole", "true", PLANNING),
        ("ApplyRole", "false", APPLYING),
        ("ApplyRole", "true", APPLYING | {f"POST {C}/apply/prune"}),
    ],
)
def test_each_role_has_the_routes_of_its_job_and_no_others(role, prune, routes):
    assert open_to(roles(AllowPrune=prune)[role]) == {(route, cluster) for route in routes for cluster, _ in NAMES}


def test_the_roles_can_be_kept_to_one_cluster():
    assert {cluster for role in roles(Clusters="shop").values() for _, cluster in open_to(role)} == {"shop"}


@pytest.mark.parametrize(("role", "subject"), [("PlanRole", "pull_request"), ("ApplyRole", "environment:production")])
def test_each_role_trusts_one_kind_of_job_of_one_repository(role, subject):
    [statement] = roles()[role].trust["Statement"]
    claims = {"aud": "sts.amazonaws.com", "sub": f"repo:shop/platform:{subject}"}
    wanted = {f"token.actions.githubusercontent.com:{name}": value for name, value in claims.items()}
    assert statement["Condition"] == {"StringEquals": wanted}
