"""The manual's code runs, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest
from matplotlib import pyplot

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#\s]*)(?:#([^)\s]+))?\)")


def path_of(page):
    return page.relative_to(ROOT).as_posix()


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", text_of(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(text_of(page))], ids=path_of
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    pyplot.switch_backend("agg")
    monkeypatch.chdir(tmp_path)
    text, namespace = text_of(page), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_before = "\n" * text.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], str(page), "exec"), namespace)
    pyplot.close("all")


@pytest.mark.parametrize("page", PAGES, ids=path_of)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", text_of(page), flags=re.DOTALL)
    for path, anchor in LINK.findall(prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_or_the_list_of_benchmarks_links_to_every_page():
    lists = [ROOT / "README.md", ROOT / "docs" / "benchmarks" / "README.md"]
    linked = {page.parent / path for page in lists for path, _ in LINK.findall(text_of(page))}
    assert [path_of(page) for page in PAGES[1:] if page not in linked] == []


def test_the_api_page_is_current():
    tool = runpy.run_path(str(ROOT / "tools" / "make_api_page.py"))
    assert tool["page"]() == text_of(tool["PAGE"]), "Run python tools/make_api_page.py"
