import numpy as np
import pytest

from forge_perception.errors import SettingsError
from forge_perception.holes.tolerance.nominals import read_nominals

CLEAN = (
    "name,x,y,diameter,tolerance,position,mmc\nA,10.5,-20,8.25,0.1,0.4,yes\n007,50,0,12,0.1,0.4,\n"
)


def read(tmp_path, text, suffix=".csv", encoding="utf-8", **defaults):
    (tmp_path / f"holes{suffix}").write_bytes(text.encode(encoding))
    return read_nominals(tmp_path / f"holes{suffix}", **defaults)


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (CLEAN, ".csv"),
        (
            "\ufeff" + CLEAN.replace(",", ";").replace(".", ",").replace("\n", "\r\n") + ";;;\r\n",
            ".csv",
        ),
        (CLEAN.replace(",", "\t"), ".txt"),
        (
            CLEAN.replace("mmc\n", "mmc\n-,mm,mm,mm,mm,mm,-\n") + "Total,60.5,-20,20.25,0.2,0.8,\n",
            ".csv",
        ),
        (CLEAN.replace("mmc\n", "mmc,note\n").replace("yes", 'yes,"two\nlines"'), ".csv"),
        (
            "Bracket, rev. B\n\n# in mm\n" + CLEAN.replace("\n0", "\n\n# far end, see drawing\n0"),
            ".csv",
        ),
        (
            ' Hole ID ,Note,X (mm),Y [mm],Ø,Tol-,Tol+,True Position,MMC\nA,"a, '
            'b","10,5",-20,8.25 mm,0.1,0.1,0.4,X\n007,,50,0,Ø12,-0.1,+0.1,0.4,no\n',
            ".csv",
        ),
        (
            "name,x_m,y_m,diameter_m,tolerance,position,mmc\nA,.0105,-.02,.00825,1e-4,4e-4,1\n007,.05,0,.012,1e-4,4e-4,0\n",
            ".csv",
        ),
        (
            "holes:\n- {name: A, x: 10.5, y: -20, diameter: 8.25, tolerance: 0.1, position: "
            "0.4, mmc: true}\n- {name: 007, X: 50, Y: 0, Diameter: 12, lower: -0.1, upper: "
            "0.1, position: 4e-1}\n",
            ".yaml",
        ),
    ],
)
def test_nominals_as_people_save_them(tmp_path, text, suffix):
    nominals = read(tmp_path, text, suffix)
    assert [(each.name, each.mmc) for each in nominals] == [("A", True), ("007", False)]
    lengths = [[*each.center, each.smallest, each.largest, each.position] for each in nominals]
    np.testing.assert_allclose(
        np.array(lengths) * 1e3, [[10.5, -20, 0, 8.15, 8.35, 0.4], [50, 0, 0, 11.9, 12.1, 0.4]]
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("10.5", "10,5"), "line 2.*decimal"),
        (CLEAN.replace("8.25", "big"), "line 2.*diameter.*big"),
        (CLEAN.replace("8.25", "nan"), "line 2.*diameter"),
        (CLEAN.replace("8.25", "0.00825"), "line 2.*another unit"),
        (CLEAN.replace(",50,", ',"1,050",'), "line 3.*ambiguous"),
        (CLEAN.replace("007", "A"), "line 3.*also called"),
        (CLEAN.replace(",50,", ",,"), "line 3.*x is missing"),
        (CLEAN.replace("yes", "perhaps"), "line 2.*mmc"),
        (CLEAN.replace("diameter", "size"), "x, y and diameter"),
        ("x,y,diameter\n1,2,10\n", "line 2.*tolerance is missing"),
        ("x,y,diameter,lower,upper,position\n1,2,10,0.1,0.2,1\n", "line 2.*sign"),
        ("x,y,diameter,lower,upper,position\n1,2,10,+9.9,10.1,1\n", "line 2.*deviations"),
        ("x,y,diameter\n", "0 holes"),
        (
            CLEAN.replace("mmc", "Roundness (mm)").replace("yes", "0.05"),
            "line 2.*'roundness' is not judged",
        ),
        (CLEAN.replace("mmc", "Part flatness").replace("yes", "1"), "'part flatness' is not"),
        (CLEAN.replace("mmc", "thread").replace("yes", "M8"), "'thread' is not judged"),
        (CLEAN.replace("mmc", "verdict").replace("yes", "pass"), "this is a result"),
        (CLEAN.replace("007", "# 007"), "line 3.*comment or a hole"),
        (CLEAN + "mean,30.25,-10,10.125,0.1,0.4,\n", "line 4.*hole or the mean"),
        (CLEAN.replace("007,50", "#2A,5O"), "line 3.*x must be"),
        (CLEAN.replace("mmc", "depth").replace("yes", "-3"), "line 2.*depth"),
    ],
)
def test_a_doubtful_file_names_its_line_and_cause(tmp_path, text, cause):
    with pytest.raises(SettingsError, match=cause):
        read(tmp_path, text)


def test_a_line_break_in_the_first_cell(tmp_path):
    assert read(tmp_path, CLEAN.replace("\nA,", '\n"Datum\nA",'))[0].name == "Datum A"


def test_settings_give_the_tolerances_that_a_file_leaves_out(tmp_path):
    (hole,) = read(tmp_path, "id,x,y,d\n#1,1,2,10\n", tolerance=1e-4, position=5e-4)
    assert (hole.name, hole.largest, hole.position) == ("#1", pytest.approx(0.0101), 5e-4)


@pytest.mark.parametrize("name", ["#2A", "#12", "Total", "mean", "Sum:"])
@pytest.mark.parametrize("taken", ["A", "007"])
def test_a_complete_row_is_a_hole_whatever_its_name(tmp_path, name, taken):
    assert name in [each.name for each in read(tmp_path, CLEAN.replace(taken + ",", name + ","))]


def test_keys_at_the_top_of_a_yaml_file_serve_every_hole(tmp_path):
    text = (
        "part: bracket\npartial: true\nthickness: 2\ntolerance: 0.1\nposition: 1\nholes:\n"
        "- {x: 0, y: 0, d: 8}\n- {x: 20, y: 0, d: 8, Tol: 0.3, depth: 1.5}\n"
    )
    through, blind = read(tmp_path, text, ".yaml")
    assert (through.partial, through.thickness, through.depth_limits) == (True, 0.002, None)
    assert (blind.largest, *blind.depth_limits) == pytest.approx((0.0083, 0.0012, 0.0018))
    with pytest.raises(SettingsError, match="'flatness' is not judged"):
        read(tmp_path, "flatness: 0.1\n" + text, ".yaml")
