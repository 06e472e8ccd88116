"""What a controller is told."""

from collections.abc import Callable

Answer = tuple[bool, str]  # whether the machine may go on, and the text
Reply = Callable[[Answer], None]
SUCCESSES = ("empty", "seated", "pass", "measured")


def first_cycle(unix_time: float) -> int:
    """The second in which a node started and then six digits, so that no restart repeats one."""
    return int(unix_time) * 1_000_000 + 1


def answer(word: str, reason: str, cycle: int | None = None) -> Answer:
    """`word` is a state or a verdict. A request that no data was judged for has no cycle."""
    number = "" if cycle is None else f" (cycle {cycle})"
    return word in SUCCESSES, f"{word}{number}: {reason}"
