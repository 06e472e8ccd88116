"""Tells a new cloud from a repeated or a late one, by its stamp."""

import zlib
from typing import Any

import numpy as np

from forge_perception.cloud.timeline import JUMP, SECOND

LIVE = 5 * SECOND  # a stamp this near its arrival is on our own clock
REPEATED = "the cloud is repeated, with the stamp of the one before: is the sensor frozen?"


class StampOrder:
    """One old cloud is late. Several in a row, each newer than the last, are a clock that was set
    back or a bag that began again. It takes more of them to overrule stamps that were live.
    """

    def __init__(self) -> None:
        self.newest: int | None = None
        self.arrived = 0
        self.older: list[int] = []  # rising stamps that have come since the newest
        self.checksum: int | None = None  # of the last cloud without a stamp

    def check(self, stamp: int, now: int, content: Any = ()) -> str:
        """Why the cloud shows nothing new, or nothing if it does. `now` is its arrival.

        Of a cloud without a stamp, only the `content` can tell.
        """
        if not stamp:
            before, self.checksum = self.checksum, zlib.crc32(np.ascontiguousarray(content).data)
            return REPEATED if before == self.checksum else ""
        if stamp == (self.older[-1] if self.older else self.newest):
            return REPEATED
        if self.newest is not None and stamp <= self.newest and now > self.arrived - JUMP:
            self.older = [*self.older, stamp] if self.older and stamp > self.older[-1] else [stamp]
            if len(self.older) < (3 if abs(self.arrived - self.newest) < LIVE else 2):
                age = (self.newest - stamp) / SECOND
                return f"the cloud is out of order, stamped {age:.3f} s before an earlier one"
        self.newest, self.arrived, self.older = stamp, now, []
        return ""
