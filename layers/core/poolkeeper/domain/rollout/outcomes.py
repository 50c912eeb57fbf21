"""What a change means for each workload: as a plan predicts it, and as an operation has seen it happen."""

from collections.abc import Iterable
from typing import Literal, get_args

from pydantic import Field

from poolkeeper.domain.model import Model

WorkloadOutcome = Literal["data-loss", "blocked", "downtime", "unknown", "interrupted"]
_WORST_FIRST = get_args(WorkloadOutcome)
_LISTED = 100


class WorkloadAtRisk(Model):
    workload: str = Field(description="namespace/Kind/name of the top owner")
    outcome: WorkloadOutcome
    reason: str
    remedy: str


class Workloads(Model):
    safe: int = Field(0, description="How many have pods that move, and fare no worse than in a release of their own")
    at_risk: list[WorkloadAtRisk] = Field(default_factory=list, description=f"The {_LISTED} that fare worst")
    unlisted: int | None = Field(None, description="About how many more are at risk")

    @classmethod
    def of(cls, safe: int, risks: Iterable[WorkloadAtRisk], unlisted: int = 0) -> "Workloads":
        """Each workload is listed once, with its worst outcome."""
        worst: dict[str, WorkloadAtRisk] = {}
        for risk in sorted(risks, key=lambda risk: (_WORST_FIRST.index(risk.outcome), risk.workload)):
            worst.setdefault(risk.workload, risk)
        unlisted += max(0, len(worst) - _LISTED)
        return cls(safe=safe, at_risk=list(worst.values())[:_LISTED], unlisted=unlisted or None)

    def first(self, count: int) -> "Workloads":
        """Lists only those that fare worst, and counts the rest."""
        return self.of(self.safe, self.at_risk[:count], (self.unlisted or 0) + len(self.at_risk[count:]))

    @classmethod
    def total(cls, parts: Iterable["Workloads | None"]) -> "Workloads | None":
        """Over several pools. A safe workload counts once for each pool in which it runs."""
        if not (known := [part for part in parts if part]):
            return None
        risks = (risk for part in known for risk in part.at_risk)
        return cls.of(sum(part.safe for part in known), risks, sum(part.unlisted or 0 for part in known))
