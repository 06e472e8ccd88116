import ast
import subprocess
import sys
from pathlib import Path

import forge_perception

ROOT = Path(forge_perception.__file__).parent
LAYERS = {
    "cli": 5,
    "ros": 4,
    "report": 3,
    "evaluation": 3,
    "training": 3,
    "params": 3,
    "sim": 3,
    "forging": 2,
    "holes": 2,
    "cycles": 1,
    "models": 0,
    "cloud": 0,
}
ON_ONE_LEVEL = {
    ("training", "sim"),
    ("training", "params"),
    ("params", "sim"),
    ("evaluation", "sim"),
    ("evaluation", "training"),
}
ROS = (
    "rclpy",
    "tf2_ros",
    "tf2_msgs",
    "sensor_msgs",
    "geometry_msgs",
    "std_msgs",
    "visualization_msgs",
)


def imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_one_way():
    for path in ROOT.glob("*/**/*.py"):
        own = path.relative_to(ROOT).parts[0]
        for top, inner, *_ in (name for name in imports(path) if len(name) > 1):
            if top == "forge_perception" and inner in LAYERS and inner != own:
                assert LAYERS[inner] < LAYERS[own] or (own, inner) in ON_ONE_LEVEL, (
                    path,
                    inner,
                )


def test_ros_tf2_and_torchscript_each_have_one_home():
    sources = list(ROOT.rglob("*.py"))
    assert {
        path.parent.name for path in sources if any(name[0] in ROS for name in imports(path))
    } == {"ros"}
    assert [
        path.name for path in sources if any(name[0] == "tf2_ros" for name in imports(path))
    ] == ["transforms.py"]
    assert [path.name for path in sources if "torch.jit" in path.read_text("utf-8")] == [
        "script.py"
    ]


def test_numba_is_imported_in_one_place():
    homes = [
        path.name for path in ROOT.rglob("*.py") if any(n[0] == "numba" for n in imports(path))
    ]
    assert homes == ["jit.py"], "take `njit` from forge_perception.jit"


def test_help_loads_no_heavy_library():
    check = (
        "import sys, forge_perception.cli as c; c.build_parser(); assert not {'torch', "
        "'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
