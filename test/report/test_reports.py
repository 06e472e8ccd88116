import csv
import io
import json
from html.parser import HTMLParser

import pytest
import shapes

from forge_perception.report.page import file_stem, write_inspection
from forge_perception.report.records import inspection_record

NAMES = {"H0": "=1+1", "H1": "<script>alert(1)</script>", "H2": "a;=2+2"}


@pytest.fixture(scope="module")
def written(inspector, tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("report"), shapes.nominals_text()
    for old, new in NAMES.items():
        text = text.replace(old, new)
    (folder / "n.csv").write_text(text)
    points = shapes.plate(shapes.HOLES[:3])
    result = inspector.inspect(
        points, nominals=folder / "n.csv", serial='@"><script>', edge_offset=1e-5
    )
    write_inspection(folder, "part", inspection_record(result, {"source": "<script>.ply"}), points)
    return {
        kind: (folder / f"part.{kind}").read_text("utf-8-sig") for kind in ("csv", "html", "json")
    }


def test_each_file_records_the_serial_settings_calibration_and_model(written, inspector):
    for text in written.values():
        assert all(
            word in text
            for word in (
                inspector.model.sha256,
                "min_diameter",
                "edge_offset",
                "1e-05",
                "@",
                "missing",
            )
        )
    record = json.loads(written["json"])
    assert (record["format_version"], record["alignment"]) == (1, "best fit, no datum")


def test_the_csv_is_in_millimetres_and_holds_no_formula(written):
    rows = list(csv.DictReader(io.StringIO(written["csv"])))
    assert [row["name"] for row in rows] == ["'=1+1", NAMES["H1"], NAMES["H2"], "H3"]
    assert (float(rows[0]["diameter_mm"]), rows[0]["serial"][:2]) == (
        pytest.approx(8.02, abs=0.03),
        "'@",
    )


def test_the_page_is_self_contained_and_names_stay_text(written):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda *tag: tags.append(tag), texts.append
    parser.feed(written["html"])
    assert "script" not in {name for name, _ in tags}
    assert NAMES["H1"] in texts
    assert [value[:5] for _, given in tags for key, value in given if key in ("src", "href")] == [
        "data:"
    ]
    assert sum(name == "figure" for name, _ in tags) == 3


def test_a_serial_cannot_leave_the_folder():
    assert file_stem("../../etc/x y") == "etc_x_y"
