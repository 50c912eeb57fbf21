"""The time. Use cases read it and wait on it only through their context, so that a test can run hours in a moment."""

import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> float:
        return time.time()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def timestamp(self) -> datetime:
        return datetime.fromtimestamp(self.now(), UTC)
