"""The examples of the README and the library's page, and the links between all pages."""

import json
import re
import shutil
import subprocess

import pytest

from nearwise import Learner
from tests.pages import ROOT, blocks
from tests.servers import in_process

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_readmes_python_example(capsys):
    exec(*blocks("README.md", "python"), {})
    accuracy, neighbors, _ = capsys.readouterr().out.splitlines()
    assert float(re.search(r"[\d.]+", accuracy)[0]) > 90
    assert neighbors.count("label='path'") == 3


def test_the_readmes_curl_example(tmp_path):
    if shutil.which("curl") is None:
        pytest.skip("curl is not installed")
    script = next(block for block in blocks("README.md", "sh") if "curl" in block)
    script = script.replace("curl ", "curl --silent --fail --noproxy '*' --write-out '\\n' ")
    with in_process(tmp_path / "nearwise.db") as http:
        script = script.replace(":8000", f":{http.base_url.port}")
        learned, found = subprocess.check_output(["sh", "-ec", script]).splitlines()
    assert json.loads(learned)["accepted"] == 4
    assert [row["label"] for row in json.loads(found)["neighbors"]] == ["leak", "leak"]


def test_the_library_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("".join(blocks("docs/library.md", "python")), names)
    assert names["nearest"].label == "path"


def test_the_library_page_lists_a_learners_public_names_and_no_others():
    page = (ROOT / "docs/library.md").read_text()
    table = page.partition("| To | Call |")[2].partition("\n\n")[0]
    listed = set(re.findall(r"`(\w+)[(`]", table))
    assert listed == {name for name in [*vars(Learner), "dropped"] if name[0] != "_"} - {"metric"}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
