"""Tells a new cloud from a repeated or a late one, by its stamp."""

from forge_perception.cloud.timeline import JUMP, SECOND

LIVE = 5 * SECOND  # a stamp this near its arrival is on our own clock


class StampOrder:
    """One old cloud is late. Several in a row, each newer than the last, are a clock that was set
    back or a bag that began again. It takes more of them to overrule stamps that were live.
    """

    def __init__(self) -> None:
        self.newest: int | None = None
        self.arrived = 0
        self.older: list[int] = []  # rising stamps that have come since the newest

    def check(self, stamp: int, now: int) -> str:
        """Why the cloud shows nothing new, or nothing if it does. `now` is its arrival."""
        if stamp == (self.older[-1] if self.older else self.newest):
            cause = "is the sensor frozen?" if stamp else "the driver does not stamp its clouds"
            return f"the cloud is repeated, with the stamp of the one before: {cause}"
        if self.newest is not None and stamp <= self.newest and now > self.arrived - JUMP:
            self.older = [*self.older, stamp] if self.older and stamp > self.older[-1] else [stamp]
            if len(self.older) < (3 if abs(self.arrived - self.newest) < LIVE else 2):
                age = (self.newest - stamp) / SECOND
                return f"the cloud is out of order, stamped {age:.3f} s before an earlier one"
        self.newest, self.arrived, self.older = stamp, now, []
        return ""
