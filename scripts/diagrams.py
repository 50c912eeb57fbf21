"""Draws the state machines from their own files, at the end of docs/internals/state-machines.md."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

State = dict[str, Any]

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/internals/state-machines.md"

_MARK = "<!-- The rest is written by `python -m scripts.diagrams`. -->\n"
_CHILDREN = {"${StackMachine}": "run_stack", "${NodesMachine}": "move_nodes"}
_SHAPES = {"Choice": '{{"%s"}}', "Succeed": '(["%s"])', "Fail": '(["%s"])', "Wait": '("%s")'}


def page() -> str:
    by_hand = PAGE.read_text().partition(_MARK)[0]
    return by_hand + _MARK + "".join(map(_section, sorted((ROOT / "statemachines").glob("*.asl.json"))))


def _section(file: Path) -> str:
    machine = json.loads(file.read_text())
    purpose = machine["Comment"].partition(" Input: ")[0]
    chart = "\n  ".join(["flowchart TD", *_chart(machine["States"])])
    return f"\n## {file.name.removesuffix('.asl.json')}\n\n{purpose}\n\n```mermaid\n{chart}\n```\n"


def _chart(states: dict[str, State]) -> Iterator[str]:
    for name, state in states.items():
        yield _id(name) + _box(name, state)
    for name, state in states.items():
        for arrow, label, target in _ways_out(state):
            yield f"{_id(name)} {arrow}{label and f'|{json.dumps(label)}|'} {_id(target)}"


def _id(name: str) -> str:
    return re.sub(r"\W", "", name.title())


def _box(name: str, state: State) -> str:
    if child := state.get("Arguments", {}).get("StateMachineArn"):
        return f'[["{name}<br>{_CHILDREN[child]}"]]'
    return _SHAPES.get(state["Type"], '["%s"]') % name


def _ways_out(state: State) -> Iterator[tuple[str, str, str]]:
    for choice in state.get("Choices", []):
        # Most conditions only compare a step's answer with a word, and then the word says it all.
        condition = choice["Condition"].strip("{%} ")
        yield "-->", re.sub(r"^\S+ = '(.*)'$", r"\1", condition).replace("$", "").replace(">=", "reach"), choice["Next"]
    if "Default" in state:
        yield "-->", "else", state["Default"]
    if "Next" in state:
        yield "-->", "", state["Next"]
    for catch in state.get("Catch", []):
        errors = ", ".join(catch["ErrorEquals"])
        yield "-.->", "" if errors == "States.ALL" else errors.removeprefix("States."), catch["Next"]


if __name__ == "__main__":
    PAGE.write_text(page())
