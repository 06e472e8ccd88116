"""Stage times."""

from time import perf_counter


class Stopwatch:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self.last = perf_counter()

    def lap(self, stage: str) -> None:
        """Adds the seconds since the last lap to a stage."""
        before, self.last = self.last, perf_counter()
        self.laps[stage] = self.laps.get(stage, 0.0) + self.last - before
