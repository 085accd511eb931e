"""The client's page and its types, against the service."""

import re
from typing import get_args

import pytest

from nearwise.monitor import State
from nearwise_service.client import Fleet, Model, Monitor
from nearwise_service.schemas.monitors import answers
from tests.pages import ROOT, blocks
from tests.servers import in_process

PAGE = "docs/client.md"


def test_the_examples_hold(tmp_path):
    with in_process(tmp_path / "store.db") as http:
        script = "".join(blocks(PAGE, "python")).replace(":8000", f":{http.base_url.port}")
        exec(compile(script, PAGE, "exec"), {})


@pytest.mark.parametrize("kind", [Model, Monitor, Fleet])
def test_the_page_lists_every_method(kind):
    sections = (ROOT / PAGE).read_text("utf-8").split("\n## ")
    (section,) = [text for text in sections if text.startswith(f"A {kind.__name__.lower()}")]
    listed = set(re.findall(r"`(\w+)`", section))
    assert {name for name in dir(kind) if not name.startswith("_")} <= listed


def test_the_answers_know_every_state_of_a_monitor():
    assert set(get_args(answers.State)) == set(get_args(State))
