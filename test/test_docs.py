import re
import runpy
import shlex
from pathlib import Path

import pytest

from forge_perception.cli.parser import build_parser

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_reference_is_what_the_settings_say():
    generator = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert generator["page"]() == generator["PAGE"].read_text("utf-8"), "run docs/make_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_parse(page):
    text = page.read_text("utf-8").replace("\\\n", " ")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"(?m)^forge-perception (.*)$", text):
        assert build_parser().parse_args(shlex.split(line, comments=True)).runs
