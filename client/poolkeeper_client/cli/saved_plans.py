"""Plans in a file: each cluster's document with its values filled in, and the plan that it made."""

import json
import os
import tempfile
import uuid
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, TypeAdapter, ValidationError, field_validator

from poolkeeper_client.errors import UsageError
from poolkeeper_client.models import Model, Plan


class SavedPlan(Model):
    poolkeeper_plan: Literal[1]
    idempotency_key: str  # so that a job that runs again finds its operation, even after that has ended
    document: dict[str, Any]
    plan: Plan

    @field_validator("document")
    @classmethod
    def _names_its_cluster(cls, document: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(document.get("name"), str):
            raise ValueError("the document has no name")
        return document

    @property
    def cluster(self) -> str:
        return str(self.document["name"])


class SavedPlans(Model):
    """Of several clusters, in order. Its number differs, so that an older command refuses it."""

    poolkeeper_plan: Literal[2]
    clusters: list[SavedPlan] = Field(min_length=1)


def save_plans(file: Path, planned: list[tuple[dict[str, Any], Plan]], several: bool) -> None:
    """Whole or not at all, and for its owner's eyes only: a document may hold the content of encrypted files."""
    each = [
        SavedPlan(poolkeeper_plan=1, idempotency_key=f"plan {uuid.uuid4()}", document=document, plan=plan)
        for document, plan in planned
    ]
    saved = SavedPlans(poolkeeper_plan=2, clusters=each) if several else each[0]
    try:
        if file.exists() and not file.is_file():
            raise UsageError(f"Cannot write {file}: it is not a plain file.")
        with tempfile.NamedTemporaryFile("w", dir=file.parent, prefix=f".{file.name}.", delete=False) as draft:
            json.dump(saved.wire(), draft, indent=2)
        os.replace(draft.name, file)
    except OSError as error:
        raise UsageError(f"Cannot write {file}: {error.strerror}.") from error


def load_plans(file: Path) -> SavedPlan | SavedPlans:
    try:
        return TypeAdapter(SavedPlan | SavedPlans).validate_python(json.loads(file.read_bytes()))
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}. Name the file that `plan --out` wrote.") from error
    except (ValueError, ValidationError, RecursionError):
        raise UsageError(f"{file} is not a plan that this release's `poolkeeper plan --out` wrote.") from None
