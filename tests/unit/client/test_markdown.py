"""A plan as a pull request's comment, read back by a CommonMark parser."""

import re

import pytest
from markdown_it import MarkdownIt

from poolkeeper_client.cli.markdown import comment
from poolkeeper_client.models import Plan
from tests.unit.client.server import CLUSTER, WEB, plan, problem

GITHUB_LIMIT = 65_536
RISK = {"workload": "shop/StatefulSet/db", "outcome": "downtime", "reason": "It has one replica.", "remedy": "Add one."}
IMAGE = {"field": "image", "from": "ami-1", "to": "ami-2", "fromName": "v1", "toName": "v2", "effect": "roll"}
ROLL = plan(changes=[IMAGE], nodesToReplace=3, workloads={"safe": 2, "atRisk": [RISK]})
MARKUP = [
    "@octocat #1 :smile: https://example.com",
    "```\n# heading\n```",
    "`` ` ``````````",
    "\r\n\r\n</details></summary></code><img src=x>",
    "[link](https://example.com) **bold** $x$ | ~~~",
    "<!-- \u2028\u202e\ud800",
]


def tags(text):
    return re.findall("<(/?[^ >]+)", MarkdownIt().render(text))


def outside_code(text):
    return re.sub("(?s)<code[ >].*?</code>", "", MarkdownIt().render(text))


def saying(text):
    return Plan.model_validate(
        plan(
            id=text,
            changes=[{"nodePool": text, "field": text, "from": {text: "a"}, "to": {text: text}, "effect": text}],
            steps=[text],
            assumes=[text],
            nodesToRetire=[text],
            workloads={"atRisk": [dict.fromkeys(RISK, text)]},
            blockers=[{"code": text, "message": text, "refuses": True}],
        )
    )


def test_a_summary_line_comes_before_the_folded_details(run, server):
    server.on(f"POST {CLUSTER}/plan", {"plan": ROLL})
    ran = run("plan -f - -o markdown --fail-on-risk", "name: demo")
    headline, _, fold, *_ = ran.out.splitlines()
    assert (ran.code, headline) == (1, "**Plan for ` demo `:** 1 change, 3 nodes to replace, 1 workload at risk.")
    assert fold == "<details><summary>Details</summary>" and ran.out.endswith("</details>\n")
    assert ran.out.index("StatefulSet/db") < ran.out.index("image: ami-1 [v1] -> ami-2 [v2] (replaces nodes)")


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("text", MARKUP)
def test_users_text_changes_nothing_outside_code(text, count):
    ordinary, marked_up = (comment([(each, saying(each))] * count) for each in ("word", text))
    assert (tags(marked_up), outside_code(marked_up)) == (tags(ordinary), outside_code(ordinary))


@pytest.mark.parametrize(
    ("clusters", "lines", "text"), [(1, 5000, "x" * 40), (1, 90, "`" * 9000), (40, 99, "語" * 99), (900, 2, "x")]
)
def test_a_comment_fits_whatever_the_size_and_keeps_the_risks(clusters, lines, text):
    large = Plan.model_validate(plan(steps=[text] * lines))
    risky = Plan.model_validate(ROLL | {"steps": large.steps})
    written = comment([*[("large", large)] * (clusters - 1), ("last", risky)])
    assert len(written.encode()) < GITHUB_LIMIT
    assert "StatefulSet/db" in written and "Left out to fit into a comment" in outside_code(written)
    assert tags(written).count("details") == tags(written).count("/details")


def test_a_new_pool_counts_once_and_a_deletion_stands_out():
    fields = [{"nodePool": "new", "field": name, "to": "x", "effect": "in-place"} for name in ("image", "size")]
    found = Plan.model_validate(plan(changes=[*fields, {"nodePool": "old", "field": "pool", "effect": "delete"}]))
    assert comment([("demo", found)]).startswith("**Plan for ` demo `:** 1 new pool, 1 deletion.")


def test_a_short_plan_is_not_cut_for_a_long_one():
    long, short = (Plan.model_validate(plan(steps=[f"step {count}"] * count)) for count in (9000, 50))
    assert comment([("a", long), ("b", short)]).count("step 50") == 50


def test_any_dry_run_has_markdown_and_nothing_else_does(run, server):
    server.on(f"DELETE {WEB}", {"plan": plan(steps=["Drain"])})
    assert run("pool delete demo web --dry-run -o markdown").out.startswith("**Plan for ` demo/web `:** 1 step.")
    refused = ("pool delete demo web -y", "cluster decommission demo", "pool get demo web", "plan -f - --offline")
    assert [run(f"{line} -o markdown").code for line in refused] == [2] * 4
    assert len(server.requests) == 1


def test_the_comment_says_why_there_is_no_plan(run, server):
    server.on(f"POST {CLUSTER}/plan", problem(422, "ValidationFailed", "@octocat is wrong."))
    ran = run("plan -f - -o markdown", "name: demo")
    assert (ran.code, "@octocat is wrong" in ran.out, "octocat" in outside_code(ran.out)) == (2, True, False)


def test_a_saved_plan_is_shown_without_the_api_and_without_its_document(run, server, tmp_path, monkeypatch):
    server.on(f"POST {CLUSTER}/plan", {"plan": ROLL})
    saved, formats = tmp_path / "plan.json", ("text", "json", "markdown")
    document = "name: demo\ndefaults: {files: [{path: /k, content: hunter2, encrypted: true}]}"
    planned = [run(f"plan -f - --out {saved} -o {each}", document).out for each in formats]
    monkeypatch.delenv("POOLKEEPER_API_URL")
    assert [run(f"plan show {saved} -o {each}").out for each in formats] == planned
    assert "hunter2" not in "".join(planned)
    assert [run(f"plan show {saved} {flag}").code for flag in ("", "--fail-on-risk", "--detailed-exitcode")] == [
        0,
        1,
        4,
    ]
