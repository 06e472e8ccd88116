"""One thread for the slow work, so that the executor keeps taking messages."""

import threading
from collections import deque
from collections.abc import Callable

Job = Callable[[], None]


class Worker:
    def __init__(self, failed: Callable[[Exception], None]) -> None:
        self.failed = failed
        self.jobs: deque[tuple[Job, str]] = deque()
        self.changed = threading.Condition()
        self.stopping = False
        self.thread = threading.Thread(target=self.run, name="worker", daemon=True)
        self.thread.start()

    def submit(self, job: Job, kind: str = "") -> int:
        """Jobs run in order. One with a `kind` drops queued jobs of that kind; returns how many."""
        with self.changed:
            before = len(self.jobs)
            if kind:
                self.jobs = deque(each for each in self.jobs if each[1] != kind)
            self.jobs.append((job, kind))
            self.changed.notify()
            return before + 1 - len(self.jobs)

    def run(self) -> None:
        while True:
            with self.changed:
                self.changed.wait_for(lambda: self.jobs or self.stopping)
                if not self.jobs:
                    return
                job = self.jobs.popleft()[0]
            try:
                job()
            except Exception as error:  # a node outlives any message
                self.failed(error)
            del job  # and with it a cloud, which would otherwise stay until the next one

    def stop(self) -> None:
        """Finishes what was submitted."""
        with self.changed:
            self.stopping = True
            self.changed.notify()
        self.thread.join()
