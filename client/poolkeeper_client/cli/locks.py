"""Waiting for another operation to release a pool's or a cluster's lock."""

import time
from collections.abc import Callable
from typing import TypeVar

from poolkeeper_client.cli.terminal import tell
from poolkeeper_client.errors import Busy

T = TypeVar("T")

_LONGEST_PAUSE = 15


def when_unlocked(send: Callable[[], T], seconds: int | None, ready: Callable[[], bool] = lambda: True) -> T:
    """Sends until the answer is not Busy or the time is up. After a pause, `ready` says whether to send again."""
    deadline, pause = time.monotonic() + (seconds or 0), 1
    busy: Busy | None = None
    while True:
        try:
            if busy is None or ready():
                return send()
        except Busy as error:
            if seconds and str(error) != str(busy):
                tell(f"Waiting for the lock, for up to {seconds} s: {error.problem.detail}", "yellow")
            busy = error
        assert busy
        if (left := deadline - time.monotonic()) <= 0:
            busy.add_note(
                f"The lock was still held after {seconds} s." if seconds else "To wait, add --wait-for-lock 30m."
            )
            raise busy
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE)
