"""Rules for the whole source tree. Imports in functions and under TYPE_CHECKING count too."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp
import pytest

import ogive

SOURCE = Path(ogive.__file__).parent


@pytest.fixture(scope="module")
def imports():
    graph = grimp.build_graph("ogive", cache_dir=None)
    return {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}


def is_allowed(importer, imported):
    """Whether `importer` lies within the package to which `imported` is private, if any.

    What lies directly in `ogive`, private or not, is there for every package.
    """
    parts = imported.split(".")
    private = [place for place in range(2, len(parts)) if parts[place].startswith("_")]
    return not private or importer.split(".")[: private[0]] == parts[: private[0]]


def test_no_package_imports_anothers_private_module(imports):
    assert not is_allowed("ogive.theory._fitted", "ogive.cdf._sums._lazy")
    pairs = [(importer, each) for importer, imported in imports.items() for each in imported]
    assert [pair for pair in pairs if not is_allowed(*pair)] == []


def test_no_modules_import_each_other_in_a_circle(imports):
    order = list(TopologicalSorter(imports).static_order())  # a circle raises, and is named
    assert order.index("ogive.distributions") < order.index("ogive.cdf")


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in sorted(SOURCE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(path.relative_to(SOURCE).as_posix())
    assert "Distribution" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_importing_ogive_is_enough_for_every_module_that_the_manual_names():
    pages = (Path(__file__).parent.parent / "docs").rglob("*.md")
    named = {name for page in pages for name in re.findall(r"`ogive\.(\w+)\.\w", page.read_text())}
    assert named
    for name in named:
        assert ogive.__getattr__(name).__name__ == f"ogive.{name}"
