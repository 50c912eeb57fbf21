"""Writes the generated parts of docs/reference, from the models, template.yaml and the command line's parser.

A page asks for a part with the lines `<!-- Generated: NAME -->` and `<!-- End -->`.
"""

import inspect
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from samtranslator.yaml_helper import yaml_parse
from typer.main import get_command

from poolkeeper.domain import limits
from poolkeeper.domain.plan.plan import EFFECTS
from poolkeeper.domain.pool.kubelet import Kubelet
from poolkeeper.domain.pool.options import Options
from poolkeeper.domain.pool.scaling_fields import BuiltIn
from poolkeeper_client import Client
from poolkeeper_client.cli.app import app

ROOT = Path(__file__).parents[1]
_PART = re.compile(r"(<!-- Generated: (\w+) -->\n).*?(<!-- End -->)", re.DOTALL)

_EFFECTS = {
    "in-place": "reaches the running nodes",
    "new-nodes": "reaches only nodes that launch later",
    "roll": "replaces the nodes",
    "replace": "moves the pool to a new group, or rolls a Karpenter pool",
}
_OPTIONS = {
    "maxSurge": "Extra nodes at once. A percentage rounds up",
    "maxUnavailable": "How far Ready capacity may fall. A percentage rounds down",
    "maxBatchSize": "Nodes draining at once, up to 100. With 0, the sum of the two above",
    "drain.timeout": "How long one node's drain may take",
    "drain.failOnError": "A blocked drain fails, without a rollback, instead of pausing",
    "drain.force": "Deletes blocked pods at the timeout",
    "drain.podSelector": "Evicts only these pods. The others die with the node",
    "drain.waitForJobs": "Lets all Jobs finish, within the timeout",
    "drain.jobTimeout": "How long a Job that cannot retry is waited for",
    "drain.successorFirst": "Or `always` or `never`. See [Successor first](../guides/workloads.md#successor-first)",
    "joinTimeout": "How long a new node may take to be Ready, or Kubernetes to answer",
    "health.soak": "How long the canary's pods must stay Ready",
    "health.timeout": "How long moved pods may take to be Ready",
    "health.alarms": "CloudWatch alarms that fail the operation",
    "health.gates": "Alarms that must be OK before each next node, or the operation pauses. "
    "Nodes go singly unless you set `maxBatchSize`",
    "onFailure": "Or `pause`, to inspect the failure first",
    "roll": "With false, only new nodes get the change",
    "hooks": "[Points at which each node waits for you](../guides/repair.md#hooks)",
    "inWindow": "Works only within maintenance windows",
    "accept": "The [harm](../guides/roll.md#harm) that one request may do",
}
_AUTOSCALER = {
    "enabled": "With false, it stops and lifts its taints",
    "scaleUpThreshold": "Above this, nodes are added",
    "taintUpperThreshold": "Below this, nodes are tainted slowly",
    "taintLowerThreshold": "Below this, they are tainted fast",
    "slowRemovalRate": "Nodes tainted a minute, when slow",
    "fastRemovalRate": "Nodes tainted a minute, when fast",
    "softGracePeriod": "An empty tainted node goes after this",
    "hardGracePeriod": "Any tainted node is drained after this",
    "coolDown": "Nothing moves for this long after a launch",
    "scaleOnStarve": "Adds a node for a pending pod that fits on none",
    "maxNodeAge": "At the minimum size, older nodes are replaced. 0 is off",
    "dryMode": "Only records its decisions",
    "unhealthyNodeGracePeriod": "A node that is not Ready this long after launch is unhealthy",
    "healthCheckNewestNodesPercent": "The share of nodes checked for that; 100 if unset",
    "maxUnhealthyNodesPercent": "With more unhealthy, scaling stops; 0 if unset",
}


def _names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _wrapped(text: str) -> str:
    indent = "  " if text.startswith("- ") else ""
    return textwrap.fill(text, 120, subsequent_indent=indent, break_on_hyphens=False)


def _table(heading: str, rows: Iterable[tuple[str, Any, str]]) -> Iterator[str]:
    yield f"| {heading} | Default | Meaning |"
    yield "|---|---|---|"
    for name, default, meaning in rows:
        shown = (
            "" if default in (None, "", []) else f"`{default if isinstance(default, str) else json.dumps(default)}` "
        )
        yield f"| `{name}` | {shown}| {meaning} |"


def _defaults(model: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for attribute, field in type(model).model_fields.items():
        name, value = prefix + (field.alias or attribute), getattr(model, attribute)
        if isinstance(value, BaseModel):
            yield from _defaults(value, f"{name}.")
        else:
            yield name, value


def _settings(heading: str, model: BaseModel, meanings: Mapping[str, str]) -> Iterator[str]:
    defaults = dict(_defaults(model))
    if differing := defaults.keys() ^ meanings.keys():
        raise SystemExit(f"scripts/reference.py and {type(model).__name__} differ in: {', '.join(sorted(differing))}")
    return _table(heading, ((name, default, meanings[name]) for name, default in defaults.items()))


def _effects() -> Iterator[str]:
    for effect, meaning in _EFFECTS.items():
        yield _wrapped(f"- **{effect}** {meaning}: {_names(name for name in EFFECTS if EFFECTS[name] == effect)}.")


def _parameters() -> Iterator[str]:
    parameters = yaml_parse((ROOT / "template.yaml").read_text())["Parameters"]
    return _table("Parameter", ((name, rules["Default"], rules["Description"]) for name, rules in parameters.items()))


def _commands() -> Iterator[str]:
    root: Any = get_command(app)
    groups = {name: command.commands for name, command in root.commands.items() if hasattr(command, "commands")}
    yield _wrapped(f"- `poolkeeper`: {_names(name for name in root.commands if name not in groups)}.")
    for name, verbs in groups.items():
        yield _wrapped(f"- `poolkeeper {name}`: {_names(verbs)}.")


def _limits_of_features() -> Iterator[str]:
    """`scripts/limits.py` writes the table of those that bind every request."""
    yield _wrapped(
        f"- A pool takes {limits.VOLUMES} additional volumes, {limits.TARGET_GROUPS} target groups, "
        f"{limits.INGRESS_RULES} ingress rules and {limits.NODE_POLICIES} extra policies."
    )
    yield _wrapped(
        f"- A pool takes {limits.FILES} files, and a request {limits.FILES_PER_REQUEST}. "
        f"A read shows up to {limits.READ_BACK_BYTES // 1024} KiB of a pool's plain files."
    )
    yield _wrapped(
        f"- A managed pool takes {limits.MANAGED_NODES} nodes, {limits.MANAGED_INSTANCE_TYPES} instance types and "
        f"{limits.MANAGED_LABELS - 1} labels. A Karpenter pool takes {limits.KARPENTER_LABELS - 1} labels."
    )
    yield _wrapped(
        f"- A log collection takes {limits.LOG_NODES} nodes, each with {limits.LOG_ARCHIVE_BYTES // 2**20} MiB and "
        f"{limits.LOG_RUN_SECONDS // 60} minutes. It is kept for {limits.LOG_KEPT_SECONDS // 3600} hours, and its "
        f"links last {limits.LOG_LINK_SECONDS // 60} minutes."
    )


def _sdk() -> list[str]:
    methods = (name for name, _ in inspect.getmembers(Client, inspect.isfunction) if not name.startswith("_"))
    return [_wrapped(f"{_names(methods)}.")]


_PARTS: dict[str, Callable[[], Iterable[str]]] = {
    "effects": _effects,
    "kubelet": lambda: [_wrapped(f"{_names(name for name, _ in _defaults(Kubelet()))}.")],
    "options": lambda: _settings("Option", Options(), _OPTIONS),
    "autoscaler": lambda: _settings("Setting", BuiltIn(), _AUTOSCALER),
    "parameters": _parameters,
    "commands": _commands,
    "sdk": _sdk,
    "limits": _limits_of_features,
}


def pages() -> dict[Path, str]:
    """Each page that has a generated part, as it should be."""
    texts = {page: page.read_text() for page in sorted((ROOT / "docs/reference").glob("*.md"))}
    return {page: _PART.sub(_filled, text) for page, text in texts.items() if _PART.search(text)}


def _filled(part: re.Match[str]) -> str:
    begin, name, end = part.groups()
    return "\n".join([begin, *_PARTS[name](), "", end])


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text)
