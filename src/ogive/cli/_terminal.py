"""Results go to standard output; notes and progress go to standard error."""

import re
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

ShowProgress = Callable[[str, float], None]

_COMPILING = " (compiling, on first use only)"
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def say(text: object) -> None:
    """Print a result."""
    _print(str(text), sys.stdout)


def say_file(path: Path) -> None:
    """Print a file that holds a result, byte for byte."""
    with path.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.buffer.flush()


def note(text: str) -> None:
    """Print something that is no part of the result."""
    _print(text, sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    # Names come from files, and must not send commands to the terminal.
    text = _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


@contextmanager
def progress(first_stage: str) -> Iterator[ShowProgress]:
    """Yield `show(stage, fraction)`, which draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda stage, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from ogive._jit import watching_compiler

    text = TextColumn("{task.description}{task.fields[aside]}", markup=False)
    columns = BarColumn(), TimeElapsedColumn(), text
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(first_stage, total=None, aside="")
        with watching_compiler(lambda busy: bar.update(task, aside=_COMPILING if busy else "")):
            yield lambda stage, done: bar.update(task, description=stage, completed=done, total=1)
