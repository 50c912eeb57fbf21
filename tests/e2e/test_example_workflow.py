"""The `run:` steps of the example workflow, taken from its file and run against the sandbox."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / "docs/examples/github-actions.yaml").read_text())
# The two tools that would reach the internet only note their arguments.
TOOLS = {
    "poolkeeper": f'exec "{sys.executable}" -m poolkeeper_client "$@"',
    "pipx": 'echo "$@" > "$RUNNER_TEMP/pipx"',
    "gh": 'echo "$@" > "$RUNNER_TEMP/gh"',
}
DOCUMENT = "name: demo\nnodePools:\n  web: {{instanceType: m5.large, size: 1, {}}}\n"


class Runner:
    """As much of a GitHub runner as the workflow uses. An expression that it does not know is a KeyError."""

    def __init__(self, box, folder):
        self.folder, self.summary = folder, folder / "summary.md"
        for name in ("bin", "clusters"):
            (folder / name).mkdir()
        for name, script in TOOLS.items():
            (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / "bin" / name).chmod(0o755)
        self.environment = box.environment | {
            "PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "RUNNER_TEMP": str(folder),
            "GITHUB_STEP_SUMMARY": str(self.summary),
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_REPOSITORY": "shop/platform",
            "GITHUB_SHA": "abc123",
            "GITHUB_ACTOR": "ada",
        }
        self.expressions = {
            "${{ vars.POOLKEEPER_API_URL }}": self.environment.pop("POOLKEEPER_API_URL"),
            "${{ vars.POOLKEEPER_PACKAGE }}": "poolkeeper.whl",
            "${{ github.token }}": "token",
            "${{ github.event.pull_request.html_url }}": "pull/7",
        }
        self.log = ""

    def commit(self, fields):
        (self.folder / "clusters/demo.yaml").write_text(DOCUMENT.format(fields))

    def job(self, name):
        """The exit code of the first step that failed, or 0."""
        self.summary.write_text("")
        code = 0
        for step in WORKFLOW["jobs"][name]["steps"]:
            if "run" in step and {None: code == 0, "${{ !cancelled() }}": True}[step.get("if")]:
                given = {name: self.expressions[text] for name, text in (WORKFLOW["env"] | step.get("env", {})).items()}
                shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
                ran = subprocess.run(
                    shell, cwd=self.folder, env=self.environment | given, capture_output=True, text=True, timeout=300
                )
                code, self.log = code or ran.returncode, self.log + ran.stdout + ran.stderr
        return code


@pytest.fixture
def runner(box, tmp_path):
    return Runner(box, tmp_path)


def test_a_pull_request_is_planned_and_its_merge_is_applied(runner, box):
    runner.commit("labels: {team: shop}")
    assert runner.job("plan") == 0, runner.log
    assert "<details>" in runner.summary.read_text() and "team=shop" in runner.summary.read_text()
    assert (runner.folder / "gh").read_text().startswith(f"pr comment pull/7 --body-file {runner.folder}/plan.md")
    assert box.get("/v1/clusters/demo/nodepools")["nodePools"] == []

    assert runner.job("apply") == 0, runner.log
    assert box.get("/v1/clusters/demo/nodepools/web")["labels"] == {"team": "shop"}
    applied = box.get("/v1/clusters/demo/operations?type=apply")["operations"][0]
    assert applied["reason"] == "https://github.example/shop/platform/commit/abc123 by ada"
    assert (runner.job("plan"), "nothing to do" in runner.summary.read_text()) == (0, True)

    box.kube.serve("ledger", 1, min_available=1, pool="web")
    runner.commit(f"labels: {{team: shop}}, image: {box.image()}")
    assert (runner.job("plan"), "ledger" in runner.summary.read_text()) == (1, True)


def test_a_mistake_fails_the_check_and_is_explained_in_the_comment(runner):
    runner.commit("lables: {}")
    assert runner.job("plan") == 2
    assert "clusters/demo.yaml: line 3: nodePools.web.lables" in runner.summary.read_text()
