"""A subscription that follows its publishers' reliability and can say why it is silent."""

import time
from collections.abc import Callable
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy


class Intake:
    """A reliable reader matches no best-effort writer; a best-effort one loses large clouds."""

    def __init__(
        self, node: Node, kind: Any, topic: str, depth: int, callback: Callable[[Any], None]
    ) -> None:
        self.node, self.kind, self.topic, self.depth, self.callback = (
            node,
            kind,
            topic,
            depth,
            callback,
        )
        self.count = self.publishers = 0
        self.arrived: float | None = None
        self.matched = time.monotonic()
        self.subscribe(ReliabilityPolicy.RELIABLE)
        self.follow()

    def subscribe(self, reliability: Any) -> None:
        self.reliability = reliability
        qos = QoSProfile(depth=self.depth, reliability=reliability)
        self.subscription = self.node.create_subscription(self.kind, self.topic, self.received, qos)

    def close(self) -> None:
        self.node.destroy_subscription(self.subscription)

    def follow(self) -> None:
        """Call it a few times a second."""
        found = self.node.get_publishers_info_by_topic(self.subscription.topic_name)
        if len(found) > self.publishers:
            self.matched = time.monotonic()
        self.publishers = len(found)
        offered = {each.qos_profile.reliability for each in found}
        wanted = (
            ReliabilityPolicy.BEST_EFFORT
            if ReliabilityPolicy.BEST_EFFORT in offered
            else ReliabilityPolicy.RELIABLE
        )
        if found and wanted != self.reliability:
            self.drain()
            self.close()
            self.subscribe(wanted)

    def hand_on(self, message: Any) -> None:
        self.count, self.arrived = self.count + 1, time.monotonic()
        self.callback(message)

    def received(self, message: Any) -> None:
        self.hand_on(message)
        self.drain()

    def drain(self) -> None:
        """Takes what is queued. A turn of the executor costs more than a profile's work."""
        for _ in range(self.depth):
            with self.subscription.handle:
                taken = self.subscription.handle.take_message(self.kind, False)
            if taken is None:
                return
            self.hand_on(taken[0])

    def silence(self, stale_after: float) -> str:
        """Why nothing is arriving, or nothing if it is."""
        now, topic = time.monotonic(), self.subscription.topic_name
        if not self.publishers:
            return f"no publisher on {topic}"
        if now - max(self.arrived or 0, self.matched) < stale_after:
            return ""
        if self.arrived is not None and self.arrived > self.matched - 1:
            return (
                f"nothing on {topic} for over {stale_after:g} s: the sensor has stopped, or is idle"
            )
        best_effort = self.reliability == ReliabilityPolicy.BEST_EFFORT
        hint = (
            "large best-effort clouds need the DDS profile"
            if best_effort
            else "does the sensor need a trigger?"
        )
        return f"a publisher on {topic} is matched, but nothing has arrived: {hint}"
