"""What a command may write over. Every command asks before it starts work."""

import hashlib
import os
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_END_BYTES = 4096


class FileKind(NamedTuple):
    """What a command writes, and the test of whether an existing file is such a thing."""

    name: str
    matches: Callable[[Path], bool]


def check_destination(output: Path, kind: FileKind, *inputs: Path | None) -> None:
    """Refuse an output that cannot be written, is an input, or is a file of another kind."""
    folder = output.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"Cannot write {output}: there is no folder {output.parent}.")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"Cannot write {output}: its folder is read-only.")
    if not output.exists():
        return
    if not output.is_file():
        raise ValueError(f"Cannot write {output}: it is not a regular file.")
    if any(_is_same_file(output, each) for each in inputs if each):
        raise ValueError(f"Cannot write {output}: it is also an input. Choose another name.")
    if output.stat().st_size and not kind.matches(output):
        raise ValueError(
            f"Cannot write {output}: a file of that name exists, and is not {kind.name}. "
            "Move it, or choose another name."
        )


def _is_same_file(output: Path, source: Path) -> bool:
    try:
        found = os.fstat(sys.stdin.fileno()) if str(source) == "-" else source.stat()
        return os.path.samestat(output.stat(), found)
    except OSError:
        return False


def _ends(path: Path) -> tuple[bytes, bytes]:
    """The first and the last bytes of a file."""
    with path.open("rb") as file:
        first = file.read(_END_BYTES)
        file.seek(max(0, path.stat().st_size - _END_BYTES))
        return first, file.read()


def _is_model(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return "ogive.json" in archive.namelist()
    except zipfile.BadZipFile:
        return False


def _is_page(path: Path) -> bool:
    first = _ends(path)[0].lower()
    return b"<!doctype html" in first or b"<html" in first


def _is_table(path: Path) -> bool:
    """The name of a table has been checked already, so text under it counts as one."""
    first = _ends(path)[0]
    return first.startswith((b"PAR1", b"ARROW1")) or not (b"\0" in first or _is_page(path))


MODEL = FileKind("an ogive model", _is_model)
TABLE = FileKind("a table", _is_table)
REPORT = FileKind("an HTML page", _is_page)
# For a name that the command chose, not the user.
OWN_REPORT = FileKind(
    "a report of ogive's", lambda path: b"<footer>Made by ogive " in _ends(path)[1]
)


def own_experiment(plot: Path) -> FileKind:
    """The plot and the table of `ogive reproduce`. The plot records the table's checksum."""

    def matches(path: Path) -> bool:
        checksum = "" if path == plot else hashlib.sha256(path.read_bytes()).hexdigest()
        return plot.is_file() and f"Source\0ogive {checksum}".encode() in _ends(plot)[0]

    return FileKind("as ogive wrote it", matches)
