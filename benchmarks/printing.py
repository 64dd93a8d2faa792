"""Results as the rows of a Markdown table, ready for the pages in docs/benchmarks."""


def print_heading(*names):
    print()
    print_row(*names)
    print("|---|" + "---:|" * (len(names) - 1))


def print_row(*cells, digits=4):
    """A float gets this many significant digits, and at least all those before the point."""

    def text(cell):
        if not isinstance(cell, float):
            return str(cell)
        return f"{cell:,.0f}" if cell >= 10 ** (digits - 1) - 0.05 else f"{cell:#.{digits}g}"

    print("|", " | ".join(map(text, cells)), "|", flush=True)
