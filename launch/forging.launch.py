"""Starts the forging segmenter and the hole inspector, on the real drivers or a simulated cell."""

import json
import shutil
import tempfile
from pathlib import Path

from ament_index_python.packages import get_package_share_directory
from launch import Action, LaunchContext, LaunchDescription
from launch.actions import (
    DeclareLaunchArgument,
    ExecuteProcess,
    OpaqueFunction,
    RegisterEventHandler,
    Shutdown,
)
from launch.event_handlers import OnProcessExit, OnShutdown
from launch.events.process import ProcessExited
from launch_ros.actions import Node
from launch_ros.substitutions import ExecutableInPackage

PACKAGE = "forge_perception"
CANNOT_START = 2  # a node's exit code for bad parameters or files, which no restart would mend
SWITCHES = {
    "segmenter": ("true", "start forging_segmenter"),
    "inspector": ("true", "start hole_inspector"),
    "sim": ("false", "start sim_cell in place of the drivers, and calibrate to it"),
    "rviz": ("false", "start RViz 2"),
    "use_sim_time": ("false", "follow /clock"),
}
DRIVERS = {
    "cloud_topic": ("/mechmind/point_cloud", "the Mech-Eye's clouds"),
    "capture_service": ("/capture_point_cloud", "the Mech-Eye driver's capture service"),
    "profile_topic": ("/gocator/profile_raw_mm", "the Gocator's profiles or surfaces"),
    "pose_topic": ("/tcp_pose_broadcaster/pose", "the arm's poses, for pose_source: topic"),
}
OTHERS = {
    "namespace": ("", "of the nodes; a simulated cell's default topics move into it too"),
    "params_file": (
        "",
        "parameters that override config/forging.yaml; several are joined by commas",
    ),
}


def stop_if_misconfigured(event: ProcessExited, context: LaunchContext) -> None:
    if event.returncode == CANNOT_START and not context.is_shutdown:
        raise RuntimeError(f"{event.process_name} cannot start; its own error says why")


def start(context: LaunchContext) -> list[Action]:
    given = context.launch_configurations
    on = {name: given[name].lower() == "true" for name in SWITCHES}
    names = {
        name: given[name].lstrip("/") if on["sim"] and given[name] == default else given[name]
        for name, (default, _) in DRIVERS.items()
    }
    config = Path(get_package_share_directory(PACKAGE), "config")
    own_files = [Path(name).expanduser() for name in given["params_file"].split(",") if name]
    for path in own_files:
        if not path.is_file():  # launch_ros would only warn, and the nodes would run uncalibrated
            raise FileNotFoundError(f"params_file {path}: no such file")
    scratch = Path(tempfile.mkdtemp(prefix="forge_cell_"))
    tidy = OnShutdown(on_shutdown=lambda *_: shutil.rmtree(scratch, ignore_errors=True))
    files = [config / "forging.yaml", *([scratch / "cell.yaml"] if on["sim"] else []), *own_files]
    clock = [{"use_sim_time": True}] if on["use_sim_time"] else []

    def node(name: str, remappings: dict[str, str]) -> Node:
        restart_file = json.dumps(str(scratch / f"{name}.json"), ensure_ascii=False)
        return Node(
            package=PACKAGE,
            executable=name,
            namespace=given["namespace"] or None,
            parameters=[*map(str, files), *clock],
            remappings=list(remappings.items()),
            ros_arguments=["-p", f"restart_file:={restart_file}"],
            output="screen",
            respawn=True,
            respawn_delay=1.0,
            on_exit=stop_if_misconfigured,
        )

    nodes: list[Action] = []
    if on["segmenter"]:
        camera = {"~/input": names["cloud_topic"], "capture_point_cloud": names["capture_service"]}
        nodes.append(node("forging_segmenter", camera))
    if on["inspector"]:
        profiler = {"~/input": names["profile_topic"], "~/pose": names["pose_topic"]}
        nodes.append(node("hole_inspector", profiler))
    if on["rviz"]:
        arguments = ["-d", str(config / "forging.rviz")]
        nodes.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=given["namespace"] or None,
                arguments=arguments,
                parameters=[{"use_sim_time": on["use_sim_time"]}],
            )
        )
    if not on["sim"]:
        return [RegisterEventHandler(tidy), *nodes]

    remappings = {default.lstrip("/"): names[name] for name, (default, _) in DRIVERS.items()}
    nodes.append(node("sim_cell", remappings))
    program = ExecutableInPackage("forge-perception", PACKAGE)
    calibrate = ExecuteProcess(
        cmd=[program, "simulate", "cell", "--out", str(scratch)], output="screen"
    )

    def calibrated(event: ProcessExited, context: LaunchContext) -> list[Action]:
        if context.is_shutdown:
            return []
        return [Shutdown(reason="the simulated cell failed")] if event.returncode else nodes

    proceed = OnProcessExit(target_action=calibrate, on_exit=calibrated)
    return [RegisterEventHandler(proceed), RegisterEventHandler(tidy), calibrate]


def generate_launch_description() -> LaunchDescription:
    arguments = [
        DeclareLaunchArgument(
            name,
            default_value=default,
            description=description,
            choices=["true", "false", "True", "False"] if name in SWITCHES else None,
        )
        for name, (default, description) in (SWITCHES | DRIVERS | OTHERS).items()
    ]
    return LaunchDescription([*arguments, OpaqueFunction(function=start)])
