"""The benchmarks and tools, which the suite does not run, keep up with the code and the manual."""

import ast
import re
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
SCRIPTS = sorted([*ROOT.glob("benchmarks/*.py"), *ROOT.glob("tools/*.py")])


def imported_from(script):
    """Each module and name of the script's `from module import name`."""
    tree = ast.parse(script.read_text(encoding="utf-8"))
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    return [(node.module, alias.name) for node in statements for alias in node.names]


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_what_a_script_imports_from_ogive_exists(script):
    for module, name in imported_from(script):
        if module.partition(".")[0] == "ogive":
            assert hasattr(import_module(module), name) or find_spec(f"{module}.{name}")


def test_the_manual_names_every_benchmark_and_no_script_that_is_gone():
    pages = [ROOT / "Makefile", ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages)
    paths = {ROOT / path for path in re.findall(r"\b(?:benchmarks|tools)/\w+\.py", text)}
    assert paths - set(SCRIPTS) == set()
    assert [each.name for each in ROOT.glob("benchmarks/*.py") if each.name not in text] == []
