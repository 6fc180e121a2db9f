"""Every example in the manual runs: a page's blocks in order, in an empty folder."""

import re
import shlex
import sys
import types
from pathlib import Path

import pytest

from pessopt.cli import run

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module = types.ModuleType("example")
    monkeypatch.setitem(sys.modules, "example", module)
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), vars(module))
            continue
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("pessopt "):
                assert run(shlex.split(line, comments=True)[1:]) == 0, line
