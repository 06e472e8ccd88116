"""One thread for the slow work, so that the executor keeps taking messages."""

import threading
from collections import deque
from collections.abc import Callable

Job = Callable[[], None]


class Worker:
    def __init__(self, failed: Callable[[Exception], None]) -> None:
        self.failed = failed
        self.jobs: deque[tuple[Job, bool]] = deque()
        self.changed = threading.Condition()
        self.stopping = False
        self.thread = threading.Thread(target=self.run, name="worker", daemon=True)
        self.thread.start()

    def submit(self, job: Job, replaceable: bool = False) -> int:
        """Jobs run in order. A replaceable one ousts its like that wait; returns how many."""
        with self.changed:
            before = len(self.jobs)
            if replaceable:
                self.jobs = deque(each for each in self.jobs if not each[1])
            self.jobs.append((job, replaceable))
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
