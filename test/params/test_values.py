import pytest

from forge_perception.errors import SettingsError
from forge_perception.params.file import read_argument, read_sections, write_params
from forge_perception.params.values import node_values, read_params

KIND = "hole_inspector"


def section(name, values):
    return f"{name}:\n  ros__parameters: {{{values}}}\n"


@pytest.fixture
def files(tmp_path):
    def write(*texts):
        paths = [tmp_path / f"{k}.yaml" for k in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return paths

    return write


@pytest.fixture
def as_node(files):
    def read(*texts, name=f"/cell/{KIND}", kind=KIND):
        return node_values(list(map(read_sections, files(*texts))), kind, name)

    return read


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        *(
            ("serial", text, text)
            for text in ["0042", "1.10", "1e5", "no", "0x1F", "12:30", "2026-01-02", "1_0"]
        ),
        ("serial", "'0042'", "0042"),
        ("serial", "", ""),
        ("robot_sigma", "4e-05", 4e-05),
        ("speed", "1", 1.0),
        ("threads", "010", 10),
        ("toward_sensor", "[0, 0, 0.15]", [0.0, 0.0, 0.15]),
        ("hand_eye", "null", []),
        ("auto_scan", "Off", False),
    ],
)
def test_a_value_is_read_as_its_settings_type_by_nodes_and_commands(
    files, as_node, key, typed, value
):
    text = f"/**/{KIND}:\n  ros__parameters:\n    {key}: {typed}\n"
    argument = node_values([[read_argument(f"{key}:={typed}")]], KIND, f"/{KIND}")
    assert as_node(text) == read_params(files(text), KIND) == argument == {key: value}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (section(f"/**/{KIND}", "nominal: a"), "line 2: .* nominal; the nearest is nominals"),
        (section("/**", "nominal: a"), "the nearest is nominals"),
        (section(f"/**/{KIND}", "die: a"), "it is forging_segmenter's"),
        (section("/**/forging_segmenter", "dye: a"), "the nearest is die"),
        (section("/**/hole_inspecter", "serial: a"), "line 1: .* the nearest is hole_inspector"),
        (section("/**/forging_segmentor", "unit: m"), "the nearest is forging_segmenter"),
        (section("/**/hole", "serial: a"), "does not apply to the node"),
        (section("/**/gauge", "nominals: a"), "does not apply to the node"),
        (section(f"/**/{KIND}", "speed: '0,08'"), "line 2: speed must be a number"),
        (section(f"/**/{KIND}", "toward_sensor: 0 0 1"), "must be 3 numbers"),
        (section(f"/**/{KIND}", "datums: [A, B]"), "must be text"),
        (f"{KIND}:\n  ros_parameters:\n    serial: a\n", "line 3: expected .*ros__parameters"),
        (f"{KIND}:\n  ros__parameters:\n  serial: a\n", "line 3: .*indentation"),
        ("ros__parameters: {serial: a}", "under a node's name"),
        (f"{KIND}:\n\tros__parameters: {{}}", "line 2: is not valid YAML"),
        ("# 40 \u00b5m".encode("cp1252"), "UTF-8"),
        ("a:\n  b:\xa0c\n  d: e", "non-breaking spaces"),
        ("a: &a {b: *a}", "alias"),
    ],
)
def test_what_would_reach_no_node_is_refused_with_its_cause(files, as_node, text, cause):
    for read in (as_node, lambda text: read_params(files(text), KIND)):
        with pytest.raises(SettingsError, match=cause):
            read(text)


@pytest.mark.parametrize("pattern", [KIND, f"/{KIND}", f"/cel/{KIND}", "/cel/**", "/*"])
def test_a_section_that_misses_the_namespace_is_refused(as_node, pattern):
    shipped = section(f"/**/{KIND}", "unit: mm")
    with pytest.raises(SettingsError, match=f"does not apply to the node /cell/{KIND}"):
        as_node(shipped, section(pattern, "nominals: a.csv"))


def test_a_name_without_a_namespace_is_not_excused_by_a_wildcard_beside_it(as_node):
    with pytest.raises(SettingsError, match="does not apply"):
        as_node(section(f"/**/{KIND}", "unit: mm") + section(KIND, "nominals: a.csv"))


def test_sections_of_other_nodes_stay_legal(as_node):
    others = (
        section("gocator", "unit: mm, serial: 7, exposure: {time: 3}")
        + section("weld_inspector", "rate: 3, camera: a, unit: m")
        + section("/**", "robot_description: a, die_frame: b, use_sim_time: true")
        + section("/elsewhere/forging_segmenter", "die: a.npz")
    )
    own = f"cell:\n  {KIND}:\n    ros__parameters: {{serial: a, qos_overrides: {{a: b}}}}\n"
    siblings = section(f"/cell_2/{KIND}", "serial: b") + section(f"/cell/{KIND}_2", "serial: c")
    assert as_node(others, own + siblings) == {"use_sim_time": True, "serial": "a"}
    assert as_node(own + siblings, name=f"/cell/{KIND}_2") == {"serial": "c"}


def test_the_later_file_wins_whatever_its_node_key(files, as_node):
    patterns = (f"/**/{KIND}", "/**", f"/cell/{KIND}", f"/*/{KIND}")
    for first in patterns:
        for second in patterns:
            texts = [section(each, f"serial: {k}") for k, each in enumerate((first, second, first))]
            assert as_node(*texts) == read_params(files(*texts), KIND) == {"serial": "2"}


def test_a_command_does_not_merge_two_namespaces(files):
    paths = files(section(f"/a/{KIND}", "serial: a, speed: 1") + section(f"/b/{KIND}", "serial: b"))
    with pytest.raises(SettingsError, match=f"/a/{KIND}, /b/{KIND}"):
        read_params(paths, KIND)
    assert read_params(paths, KIND, f"/b/{KIND}") == {"serial": "b"}


def test_what_is_written_reads_back_with_paths_relative_to_the_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    paths = {"nominals": "cell/a.csv", "model": "elsewhere/m", "output_dir": "cell/out"}
    others = {"serial": "0042", "datums": "", "robot_sigma": 4e-05}
    write_params(tmp_path / "cell/p.yaml", {KIND: paths | others})
    assert "nominals: a.csv" in (tmp_path / "cell/p.yaml").read_text()
    monkeypatch.chdir("/")
    absolute = {key: str(tmp_path / value) for key, value in paths.items()}
    assert read_params(tmp_path / "cell/p.yaml", KIND) == absolute | others
