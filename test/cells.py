"""The rules of a cycle on a clock of the test's own, with drivers that are late, lose and repeat.

Each datum carries the number of the part that it shows, so an answer can be traced to its source.
"""

import heapq
from functools import partial
from itertools import count

import numpy as np
from recordings import cloud, nanoseconds, pose

from forge_perception.cloud.frames import RecordedFrames
from forge_perception.cloud.transforms import rigid
from forge_perception.cycles.captures import Captures
from forge_perception.cycles.settings import CaptureSettings, FinishSettings
from forge_perception.holes.scan.assembly import ScanAssembler
from forge_perception.holes.settings import ScanSettings

BY_TOPIC = ScanSettings(pose_source="topic", hand_eye=(0, 0, 0, 0, 0, 0, 1))
ARM = rigid()


class Timeline:
    """Runs events in the order of their times. The node ticks after each, and between them."""

    def __init__(self):
        self.time, self.offset, self.events, self.numbers = 0.0, 0.0, [], count()

    @property
    def now(self):
        return nanoseconds(self.time + self.offset)

    def after(self, delay, event, *arguments):
        heapq.heappush(self.events, (self.time + delay, next(self.numbers), event, arguments))

    def wait(self, seconds, done=lambda: False):
        end = self.time + seconds
        while self.time < end and not done():
            step = min(end, self.time + (0.1 if self.is_busy() else 1.0))
            if self.events and self.events[0][0] <= step:
                self.time, _, event, arguments = heapq.heappop(self.events)
                event(*arguments)
            else:
                self.time = step
            self.tick()


class Scanner(Timeline):
    """A finish's answer is its scan, or the text of a refusal."""

    def __init__(self, **settings):
        super().__init__()
        self.settings, self.serial, self.automatic = FinishSettings(**settings), None, []
        self.restart()

    def restart(self):
        self.node = ScanAssembler(BY_TOPIC, RecordedFrames, self.serial, lambda: self.time)

    def is_busy(self):
        return self.node.cycles.window and self.node.cycles.window.call

    def tick(self):
        for scan in self.node.advance(self.now):
            for reply in scan.ticket.replies or [self.automatic.append]:
                reply(scan)

    def name(self, serial):
        self.serial = serial
        self.node.cycles.set_part(serial, self.now)

    def call(self, service, wait=True):
        answers = []
        getattr(self.node.cycles, service)(self.now, answers.append, self.settings)
        if not wait:
            return answers
        self.wait(60, lambda: answers)
        return answers[0]

    def arrive(self, points, stamp):
        """A driver that gives no `stamp` stamps what it sends."""
        stamp = self.time + self.offset if stamp is None else stamp
        self.node.add_cloud(cloud(points, stamp), self.now)

    def surface(self, part, *delays, age=0.0):
        points = [[0.1, 0, part], [0, 0.1, part], [0.1, 0.1, part]]
        for delay in delays or [0]:
            stamp = None if age is None else self.time + self.offset - age
            self.after(delay, self.arrive, points, stamp)

    def sweep(self, part, *delays, profiles=6, period=0.1, speed=0.02, pose_delay=0.0):
        for _ in range(profiles):
            self.wait(period)
            stamp, ARM[1, 3] = self.time + self.offset, self.time * speed
            message = pose(ARM, stamp)
            self.after(pose_delay, lambda message=message: self.node.track.add_pose(message))
            for delay in delays or [0]:
                self.after(delay, self.arrive, [[0.1, 0, part], [0.2, 0, part]], stamp)
        self.wait(0.001)


def parts_in(scan):
    """The part that each surface, or the profiles, show."""
    return [int(z) for piece in scan.pieces or [scan] for z in np.unique(piece.points[:, 2])]


class Press(Timeline):
    """The driver serves one call at a time, and a frame is the scene at its capture's start."""

    def __init__(self, duration=0.6, **settings):
        super().__init__()
        self.settings, self.duration = CaptureSettings("take", **settings), duration
        self.scene = self.shown = self.calls = 0
        self.busy_until = self.delivered = 0.0
        self.faults = dict
        self.frames = []
        self.restart()

    def restart(self):
        self.node = Captures(lambda: self.settings, self.judge, lambda: self.time)

    def is_busy(self):
        return self.node.request or self.settings.capture_rate

    def judge(self, frame):
        self.frames.append(frame)
        for reply in frame.replies:
            reply((not (frame.stale or frame.failure), frame.data))

    def tick(self):
        if request := self.node.advance(self.now, True):
            self.calls += 1
            self.serve(partial(self.replied, self.node, request), **self.faults())

    def replied(self, node, request, error):
        if node is self.node:
            node.add_reply(request, error, self.now)

    def serve(self, reply=None, error=None, delays=(0.05,), saving=0.0):
        begins = max(self.busy_until - self.time, 0)
        self.busy_until = self.time + begins + self.duration + saving
        if error is None:
            self.after(begins, lambda: setattr(self, "shown", self.scene))
        self.after(begins + self.duration - 1e-6, self.publish, delays)
        if reply:
            self.after(begins + self.duration + saving + 0.002, reply, error)

    def publish(self, delays):
        scene, stamp = self.shown, self.now
        for delay in delays:
            self.after(delay, lambda: self.node.add_frame(scene, stamp, self.now))

    def ask(self, wait=True):
        answers = []
        self.node.ask(answers.append)
        self.tick()
        if not wait:
            return answers
        self.wait(60, lambda: answers)
        return answers[0]
