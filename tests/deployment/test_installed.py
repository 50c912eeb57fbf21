"""Poolkeeper as a user gets it: in a new environment, away from the checkout, with the newest libraries it allows."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd, code=0, stdin=""):
    environment = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "VIRTUAL_ENV")}
    ran = subprocess.run(command, cwd=cwd, env=environment, input=stdin, capture_output=True, text=True, timeout=900)
    assert ran.returncode == code, ran.stdout + ran.stderr
    return ran


def wheel(folder):
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", folder, cwd=ROOT)
    return next(folder.glob("*.whl")).as_uri()


def git_url(folder):
    """A repository of the working tree, so that what is not committed yet is tested too."""
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email=test@test"]
    run("git", "init", "--bare", folder, cwd=ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "--message", "The working tree", cwd=ROOT)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_command_works_once_installed_and_the_demo_runs_with_the_extra(source, tmp_path):
    url, python, poolkeeper = source(tmp_path / "source"), tmp_path / "env/bin/python", tmp_path / "env/bin/poolkeeper"
    run(UV, "venv", "--python", sys.executable, "env", cwd=tmp_path)

    run(UV, "pip", "install", "--python", python, f"poolkeeper @ {url}", cwd=tmp_path)
    checked = run(poolkeeper, "plan", "--offline", "-f", "-", "-o", "json", cwd=tmp_path, stdin="name: demo")
    assert json.loads(checked.stdout)["name"] == "demo"
    assert "[sandbox]" in run(poolkeeper, "demo", cwd=tmp_path, code=2).stderr

    run(UV, "pip", "install", "--python", python, f"poolkeeper[sandbox] @ {url}", cwd=tmp_path)
    where = run(python, "-c", "import poolkeeper_sandbox; print(poolkeeper_sandbox.__file__)", cwd=tmp_path)
    assert Path(where.stdout).is_relative_to(tmp_path)
    told = run(poolkeeper, "demo", cwd=tmp_path).stdout
    assert "Every step ended as it should" in told
    assert "and 1 of 1 for the single replica" in told
