"""What a gate answers before a step may choose further nodes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Pass:
    pass


@dataclass(frozen=True)
class Hold:
    """No further node is chosen. Nodes that are on their way out go on."""

    why: str
    until: float | None = None  # When the hold ends by itself, if that is known.
    lasts: bool = False  # It may go on for days, so the operation sleeps once its nodes are at rest.


@dataclass(frozen=True)
class Pause:
    """The operation stops until a person resumes it."""

    why: str


@dataclass(frozen=True)
class Fail:
    """The operation turns back, or pauses if its options say so."""

    why: str
    suspects: tuple[str, ...] = ()  # The instances whose console output is worth keeping.


Answer = Pass | Hold | Pause | Fail
