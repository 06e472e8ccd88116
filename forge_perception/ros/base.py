"""What both nodes do alike: lifecycle, outputs, TF, replies and diagnostics."""

import re
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timezone
from functools import partial
from typing import Any, TypeVar

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.clock import Clock, ClockType
from rclpy.lifecycle import LifecycleNode, TransitionCallbackReturn
from rclpy.task import Future
from sensor_msgs.msg import PointCloud2
from std_srvs.srv import Trigger

from forge_perception.arrays import Array
from forge_perception.cycles.answers import Answer, Reply, answer, first_cycle
from forge_perception.errors import ForgeError, PoseError
from forge_perception.params.file import Section
from forge_perception.params.nodes import NodeSettings
from forge_perception.ros.intake import Intake
from forge_perception.ros.messages import ERROR, OK, WARN, header_at, status_message
from forge_perception.ros.parameters import Parameters
from forge_perception.ros.transforms import TfFrames
from forge_perception.ros.worker import Worker
from forge_perception.settings import PipelineSettings, Settings, cores

Pipeline = TypeVar("Pipeline", bound=PipelineSettings)
SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
MAX_BACKLOG = 1000  # refusals that wait for the worker
RESTART_WARNING = 60.0  # s after a restart in which the diagnostics warn of it


class PerceptionNode(LifecycleNode):
    """Configure loads the model and makes the outputs; activate subscribes.

    Messages are taken on the executor's thread, and the pipeline runs and publishes on a worker's.
    """

    depth: int  # of the input's queue
    tick_period: float
    answer_topic: str  # has one message for every cycle, whose first key has its name
    pipeline: Any = None

    def __init__(self, name: str, files: Sequence[list[Section]]) -> None:
        super().__init__(name)
        self.parameters = Parameters(self, name, files, self.check, self.changed)
        self.outputs: dict[str, Any] = {}
        self.undo: list[Callable[[], Any]] = []  # what deactivating takes back, last first
        self.intake: Intake | None = None
        self.tf: TfFrames | None = None
        self.started = datetime.now(timezone.utc)
        self.cycle = first_cycle(self.started.timestamp()) - 1
        self.trouble = self.failure = ""
        self.times: dict[str, float] = {}
        self.counts: dict[str, int] = {"cycles": 0, "refused": 0}
        self.answered: deque[float] = deque(maxlen=10)
        self.callbacks: deque[Callable[[], None]] = deque()
        self.wake = self.create_guard_condition(self.run_callbacks)
        self.steady = Clock(clock_type=ClockType.STEADY_TIME)  # runs while a simulation's is paused
        self.health = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_timer(0.5, self.diagnose, clock=self.steady)
        if self.parameters[NodeSettings].autostart:
            if self.trigger_configure() != SUCCESS or self.trigger_activate() != SUCCESS:
                raise ForgeError(self.failure)
            self.get_logger().info(
                f"active on {self.pipeline.device}, with {self.pipeline.model.path}"
            )

    def check(self, settings: Settings) -> None:
        """Refuses changed parameters with a ForgeError."""

    def changed(self) -> None:
        """Follows a change of parameters."""

    def build(self) -> dict[str, Any]:
        """Sets `pipeline`, and returns the outputs' names and types."""
        raise NotImplementedError

    def begin(self) -> None:
        """Makes whatever else an active node has."""
        raise NotImplementedError

    def receive(self, message: Any) -> None:
        raise NotImplementedError

    def tick(self) -> None:
        raise NotImplementedError

    def faults(self) -> list[str]:
        """Present causes of silence or loss, the gravest first."""
        raise NotImplementedError

    def now(self) -> int:
        return int(self.get_clock().now().nanoseconds)

    def sharing_cores(self, settings: Pipeline) -> Pipeline:
        return replace(settings, threads=settings.threads or min(max(cores() // 2, 1), 4))

    def attempt(self, step: Callable[[], None]) -> Any:
        try:
            step()
        except (
            Exception
        ) as error:  # rclpy would swallow it, and only say that the transition failed
            self.failure = self.explain(error)
            self.on_deactivate(None)
            if not self.parameters[NodeSettings].autostart:
                self.get_logger().error(self.failure)
            return FAILURE
        self.failure = ""
        return SUCCESS

    def on_configure(self, state: Any) -> Any:
        def configure() -> None:
            outputs = self.build() | {self.answer_topic: DiagnosticArray}
            for name, kind in outputs.items():
                self.outputs[name] = self.create_publisher(
                    kind, f"~/{name}", 5 if kind is PointCloud2 else 100
                )

        return self.attempt(configure)

    def on_activate(self, state: Any) -> Any:
        def activate() -> None:
            self.worker = Worker(lambda error: self.get_logger().error(self.explain(error)))
            self.undo.append(self.worker.stop)
            self.worker.submit(self.pipeline.warm_up)  # thread pools and kernels are per thread
            self.begin()
            self.intake = Intake(self, PointCloud2, "~/input", self.depth, self.receive)
            self.undo.append(self.intake.close)
            self.every(0.1, self.intake.follow)
            self.every(self.tick_period, self.tick)

        return self.attempt(activate)

    def on_deactivate(self, state: Any) -> Any:
        while self.undo:
            self.undo.pop()()
        self.run_callbacks()
        self.intake, self.tf, self.trouble = None, None, ""
        return SUCCESS

    def on_cleanup(self, state: Any) -> Any:
        while self.outputs:
            self.destroy_publisher(self.outputs.popitem()[1])
        self.pipeline = None
        return SUCCESS

    def on_shutdown(self, state: Any) -> Any:
        self.on_deactivate(state)
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        self.on_shutdown(None)
        super().destroy_node()

    def every(self, period: float, callback: Callable[[], None]) -> None:
        timer = self.create_timer(period, callback, clock=self.steady)
        self.undo.append(lambda: self.destroy_timer(timer))

    def serve(self, name: str, handler: Callable[[Reply], None]) -> None:
        """A Trigger whose handler may keep the reply, and give it later on the executor."""

        async def respond(_: Any, response: Any) -> Any:
            if self.intake is None:
                response.message = "the node is not active"
                return response
            future = Future()

            def reply(result: Answer) -> None:
                future.set_result(result)
                self.wake.trigger()  # the response is sent on the executor's next turn

            handler(reply)
            response.success, response.message = await future
            return response

        self.create_service(Trigger, f"~/{name}", respond, callback_group=ReentrantCallbackGroup())

    def on_executor(self, callback: Callable[[], None]) -> None:
        self.callbacks.append(callback)
        self.wake.trigger()

    def run_callbacks(self) -> None:
        while self.callbacks:
            self.callbacks.popleft()()

    def listen_to_tf(self, came: Callable[[list[int]], None] = lambda _: None) -> None:
        """Where tf2 is absent, only a cloud that needs a transform is refused."""
        try:
            self.tf = TfFrames(self, came)
        except PoseError as error:
            self.no_tf = str(error)
        else:
            self.undo.append(self.tf.close)
            self.every(0.5, self.tf.moving.follow)

    def frames(self) -> TfFrames:
        if self.tf is None:
            raise PoseError(self.no_tf)
        return self.tf

    def lookup(self, target: str, source: str, stamp: int) -> Array:
        return self.frames().wait_for(target, source, stamp)

    def explain(self, error: Exception) -> str:
        if isinstance(error, ForgeError):
            return str(error)
        self.get_logger().error(
            "".join(traceback.format_exception(error)), throttle_duration_sec=10.0
        )
        return f"internal error: {error!r}"

    def offer(self, name: str, make: Callable[[], Any]) -> None:
        if name in self.outputs and self.outputs[name].get_subscription_count():
            self.outputs[name].publish(make())

    def announce(
        self,
        header: Any,
        word: str,
        reason: str,
        level: Any,
        values: dict[str, Any],
        replies: list[Reply],
        parts: Sequence[Any] = (),
    ) -> None:
        """Publishes the cycle's state or verdict, and replies with it.

        `parts` are further statuses, which follow the first.
        """
        trouble = reason if level == ERROR else ""
        if trouble and len({re.sub(r"[\d,.]+", "", each) for each in (trouble, self.trouble)}) > 1:
            self.get_logger().warning(trouble)  # once, however often it recurs with other figures
        self.trouble = trouble
        self.counts["cycles"] += 1
        self.counts["refused"] += bool(trouble)
        self.answered.append(time.monotonic())
        values = {self.answer_topic: word, "reason": reason, "cycle": self.cycle} | values
        message = status_message(header, self.get_fully_qualified_name(), level, word, values)
        message.status.extend(parts)
        self.outputs[self.answer_topic].publish(message)
        for reply in replies:
            self.on_executor(partial(reply, answer(word, reason, self.cycle)))

    def diagnose(self) -> None:
        values: dict[str, Any] = {**self.counts, "restarts": self.parameters.restarts}
        values["started"] = self.started.isoformat(timespec="seconds")
        level, message = (ERROR, self.failure) if self.failure else (WARN, "not active")
        if self.pipeline:
            values |= {
                "device": self.pipeline.device,
                "model": self.pipeline.model.path,
                "model_sha256": self.pipeline.model.sha256,
            }
        if self.intake:
            stale_after = self.parameters[NodeSettings].stale_after
            silence, faults = self.intake.silence(stale_after), self.faults()
            causes = [cause for cause in (silence, *faults, self.trouble) if cause]
            level = ERROR if faults or self.trouble else WARN if silence else OK
            message = "; ".join(dict.fromkeys(causes)) or (
                "running" if self.intake.count else "waiting for the first cloud"
            )
            recent = list(self.answered)
            rate = (
                (len(recent) - 1) / (recent[-1] - recent[0])
                if len(recent) > 1 and not silence
                else 0
            )
            values |= {"received": self.intake.count, "rate_hz": f"{rate:.2f}"}
            values |= {
                f"{stage}_ms": f"{seconds * 1e3:.2f}" for stage, seconds in self.times.items()
            }
        uptime = (datetime.now(timezone.utc) - self.started).total_seconds()
        if self.parameters.restarts and uptime < RESTART_WARNING:
            level, message = max(level, WARN), f"the node died and was restarted; {message}"
        header = header_at(self.now(), "")
        self.health.publish(
            status_message(header, self.get_fully_qualified_name(), level, message, values)
        )
