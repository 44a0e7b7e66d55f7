"""The cap on answers asked for. Retries count, so targets spend from it as they send."""

import threading

from modelprint.errors import ModelprintError, RequestFailedError


class Budget:
    def __init__(self, cap: int | None = None) -> None:
        if cap is not None and cap < 1:
            raise ModelprintError("the query limit must be above zero")
        self.cap, self.spent, self._lock = cap, 0, threading.Lock()

    @property
    def left(self) -> int | None:
        return None if self.cap is None else self.cap - self.spent

    def spend(self, queries: int) -> None:
        with self._lock:
            if self.left is not None and queries > self.left:
                raise RequestFailedError(f"not sent, as it would pass --max-queries {self.cap}")
            self.spent += queries
