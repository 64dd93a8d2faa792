"""Write docs/reference/api.md from the public names: python tools/make_api_page.py"""

import inspect
from importlib import import_module
from pathlib import Path

import ogive

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "api.md"
INTRODUCTION = """# API

Every public name, with the first paragraph of its docstring. `help(name)` has the rest, with an
example. `python tools/make_api_page.py` writes this page.
"""
GUIDES = {
    "ogive": "../choosing.md",
    "ogive.distributions": "distributions.md",
    "ogive.measures": "../cdf-regression.md#measures",
    "ogive.bases": "../cdf-regression.md#bases",
    "ogive.cdf": "cdf-maths.md",
    "ogive.heteroscedastic": "../heteroscedastic.md",
    "ogive.forecasting": "../forecasting.md",
    "ogive.pooling": "../pooling.md",
    "ogive.metrics": "metrics.md",
    "ogive.plots": "plots.md",
    "ogive.theory": "theory.md",
    "ogive.datasets": "../benchmarks/reproduction.md",
    "ogive.solvers": "solvers.md",
}


def call(name, thing):
    if inspect.isclass(thing) and not inspect.isfunction(thing.__init__):
        return name
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return name
    parameters = inspect.signature(thing).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return f"{name}{inspect.Signature(bare)}"


def entry(name, thing):
    if not (inspect.isclass(thing) or inspect.isfunction(thing)):
        return f"- `{name}`"
    summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split())
    return f"- `{call(name, thing)}`  \n  {summary}"


def page():
    sections = [INTRODUCTION]
    for module_name, guide in GUIDES.items():
        module = import_module(module_name)
        names = [n for n in module.__all__ if module is ogive or n not in ogive.__all__]
        things = {name: getattr(module, name) for name in names}
        entries = [entry(*item) for item in things.items() if not inspect.ismodule(item[1])]
        sections.append("\n".join([f"## `{module_name}`\n", f"[Guide]({guide})\n", *entries, ""]))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
