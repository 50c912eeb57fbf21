"""Rules about the core's own shape that import-linter cannot state."""

import ast
from pathlib import Path
from typing import get_args

from poolkeeper.domain.operation.operation import OperationType
from poolkeeper.domain.plan.tasks import ClusterTaskType
from poolkeeper.domain.pool.kinds import KINDS
from poolkeeper.services.operations.types import TYPES

CORE = Path("layers/core/poolkeeper")


def places(is_wanted):
    trees = {str(path.relative_to(CORE)): ast.parse(path.read_text()) for path in CORE.rglob("*.py")}
    return {name for name, tree in trees.items() if any(map(is_wanted, ast.walk(tree)))}


def test_no_rule_compares_the_name_of_a_kind():
    def compares_a_kind(node):
        parts = ast.walk(node) if isinstance(node, ast.Compare | ast.MatchValue) else ()
        return any(isinstance(part, ast.Constant) and part.value in KINDS for part in parts)

    # That file reads eksctl's own tag, which happens to use the same word.
    assert places(compares_a_kind) == {"aws/discovery.py"}


def test_only_an_operation_or_a_campaign_itself_sets_its_status():
    def sets_a_status(node):
        is_written = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and node.attr == "status"
        return is_written and ast.unparse(node.value).split(".")[-1] in (
            "self",
            "operation",
            "parent",
            "batch",
            "child",
        )

    assert places(sets_a_status) == {"domain/operation/operation.py", "domain/fleet/campaign.py"}


def test_only_one_place_ends_an_operation():
    def ends(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func).endswith("operation.end")

    assert places(ends) == {"services/operations/finish.py"}


def test_only_the_clock_reads_the_time():
    def reads_the_time(node):
        return isinstance(node, ast.Call) and ast.unparse(node.func) in ("time.time", "time.sleep", "datetime.now")

    assert places(reads_the_time) == {"domain/clock.py"}


def test_every_type_of_operation_has_its_row():
    assert set(TYPES) == set(get_args(OperationType))
    assert {name for name, row in TYPES.items() if row.step} == set(get_args(ClusterTaskType))
