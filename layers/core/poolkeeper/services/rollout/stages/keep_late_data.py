"""Looking for local volumes once more, because one may have been bound in the hours that a drain can take."""

from poolkeeper.services.rollout.stages.keep_data import advance, undo

__all__ = ["NAME", "SHOWN_AS", "advance", "undo"]

NAME = "keep_late_data"
SHOWN_AS = "detaching"
