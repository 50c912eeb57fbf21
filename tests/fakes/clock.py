"""A clock that moves only when someone waits, and then runs whatever falls due."""

import heapq
from itertools import count

from poolkeeper.domain.clock import Clock


class FakeClock(Clock):
    def __init__(self):
        self._now, self._timers, self._order = 1_800_000_000.0, [], count()
        self.settle = lambda: None  # It lets the controllers react after each timer.

    def now(self):
        return self._now

    def after(self, seconds, action):
        heapq.heappush(self._timers, (self._now + seconds, next(self._order), action))

    def sleep(self, seconds):
        end = self._now + seconds
        self.settle()
        while self._timers and self._timers[0][0] <= end:
            self._now = max(self._now, self._timers[0][0])
            while self._timers and self._timers[0][0] <= self._now:
                heapq.heappop(self._timers)[2]()
            self.settle()
        self._now = end
