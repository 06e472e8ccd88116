"""From a node's class to a process that starts, spins and ends cleanly."""

import os
import signal
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from forge_perception.errors import ForgeError
from forge_perception.params.file import Section, read_argument, read_sections
from forge_perception.ros import heap
from forge_perception.scratch import keep_ros_log_writable

SIGNALS = signal.SIGINT, signal.SIGTERM
NO_ROS = (
    "rclpy is not installed: source ROS 2, or on x86-64 Linux install this package's `ros` extra"
)


def split_arguments(words: list[str]) -> tuple[list[str], list[list[Section]]]:
    """The arguments for rcl, and the parameters, which it would misread or drop in silence."""
    rest, files, remaining = [], [], iter(words)
    for word in remaining:
        if word == "--params-file":
            files.append(read_sections(Path(next(remaining, ""))))
        elif word in ("-p", "--param"):
            files.append([read_argument(next(remaining, ""))])
        else:
            rest.append(word)
    return rest, files


def run(module: str, name: str) -> int:
    if not find_spec("rclpy"):
        print(f"error: {NO_ROS}", file=sys.stderr)
        return 2
    # Launch forwards the Ctrl-C that the terminal already sent, and the second must not cut the
    # first short.
    stopping: list[int] = []
    for number in SIGNALS:
        signal.signal(number, lambda received, _: stopping.append(received))
    # NumPy's matrices here are small, and a pool of its own would only fight torch's.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.setswitchinterval(2e-4)  # or the worker starves the thread that takes messages
    import rclpy
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    keep_ros_log_writable()
    try:
        arguments, files = split_arguments(sys.argv)
        kind = getattr(import_module(f"forge_perception.ros.{module}"), name)
        with heap.freeing_profile():
            rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)
            node = kind(files)
    except Exception as error:  # with this exit code, launch does not start it again and again
        cause = error if isinstance(error, ForgeError) else traceback.format_exc()
        print(f"error: {cause}", file=sys.stderr)
        rclpy.try_shutdown()
        return 2
    node.create_timer(10.0, heap.release)
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not stopping:
        try:
            executor.spin_once(0.1)
        except Exception as error:  # a node outlives any message, even one that cannot be decoded
            node.get_logger().error(f"a callback failed: {error!r}", throttle_duration_sec=1.0)
    for number in SIGNALS:  # Python drops its handlers as it exits, and the second may come then
        signal.signal(number, signal.SIG_IGN)
    node.destroy_node()
    executor.shutdown()  # or the collector may free its guard first, and print a traceback
    rclpy.shutdown()
    return 0


def forging_segmenter() -> int:
    heap.reuse_large_blocks()
    return run("segmenter_node", "ForgingSegmenter")


def hole_inspector() -> int:
    return run("inspector_node", "HoleInspectorNode")


def sim_cell() -> int:
    return run("sim_cell", "SimCell")


def command(
    name: str, parameters: dict[str, object], remappings: dict[str, str], *more: str
) -> list[str]:
    """Starts an executable under this Python, wherever its script was installed."""
    arguments = [word for key, value in parameters.items() for word in ("-p", f"{key}:={value}")]
    arguments += [word for old, new in remappings.items() for word in ("-r", f"{old}:={new}")]
    program = f"import sys, {__name__} as nodes; sys.exit(nodes.{name}())"
    return [sys.executable, "-c", program, "--ros-args", *more, *arguments]
