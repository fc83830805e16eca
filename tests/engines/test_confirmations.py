"""Each fault of docs/found.md shows without attnlab."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SCRIPTS = sorted((ROOT / "examples/engines/confirm").glob("*_*.py"))


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.stem)
def test_the_script_sees_its_fault(script, tmp_path):
    (tmp_path / "attnlab.py").write_text("raise ImportError('it must not use attnlab')")
    path = f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"
    subprocess.run([sys.executable, script], env=os.environ | {"PYTHONPATH": path}, check=True)


def test_the_page_lists_every_script():
    page = (ROOT / "docs/found.md").read_text()
    assert SCRIPTS and [each.name for each in SCRIPTS if each.name not in page] == []
