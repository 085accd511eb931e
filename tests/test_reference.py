"""Whatever the API reference shows has a docstring, in Google's style."""

import importlib
import inspect
import re

import pytest

from tests.pages import ROOT

(LISTED,) = re.findall(r"^PUBLIC := ((?:.*\\\n)*.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
OTHER_STYLES = re.compile(r"^\s*(-{3,}$|:(param|returns?|raises)\b)", re.MULTILINE)
SECTIONS = {"Args", "Returns", "Yields", "Raises", "Attributes", "Examples", "References", "Note"}


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("nearwise")


def public(module):
    """Each class, function, method and property, by its full name."""
    names = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    for name in names:
        thing = getattr(module, name)
        if is_ours(thing) and (inspect.isclass(thing) or inspect.isfunction(thing)):
            yield name, thing
            for part, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                member = getattr(member, "fget", member)
                if part[0] != "_" and inspect.isroutine(member) and is_ours(member):
                    yield f"{name}.{part}", member


def fault(thing):
    text = inspect.getdoc(thing) or ""
    if not text or text.startswith(f"{thing.__name__}("):  # As a dataclass makes one up.
        return "no docstring"
    if OTHER_STYLES.search(text):
        return "another style"
    if headings := set(re.findall(r"^(\w+):\n ", text, re.MULTILINE)) - SECTIONS:
        return f"unknown sections {headings}"
    if arguments := re.search(r"^Args:\n((?: .*\n?)*)", text, re.MULTILINE):
        described = set(re.findall(r"^    \*{0,2}(\w+)", arguments[1], re.MULTILINE))
        if differ := described ^ (set(inspect.signature(thing).parameters) - {"self", "cls"}):
            return f"Args and the signature differ in {sorted(differ)}"
    return None


@pytest.mark.parametrize("name", LISTED.replace("\\", " ").split())
def test_public_docstrings(name):
    faults = {name: fault(thing) for name, thing in public(importlib.import_module(name))}
    assert faults
    report = "\n".join(f"{name}: {text}" for name, text in faults.items() if text)
    assert not report, report
