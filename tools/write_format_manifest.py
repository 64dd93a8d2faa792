"""Write the manifest of the model format: every kind, with its fields and their types.

    python tools/write_format_manifest.py [PACKAGE ...]

The tests compare it with the schemas, so the format cannot change by accident. Once a format has
saved models among the fixtures it counts as released, and its manifest is no longer rewritten.
"""

import argparse
from pathlib import Path

from ogive import storage
from ogive.storage._schemas import all_schemas, kinds_of

FOLDER = Path(__file__).parents[1] / "tests" / "fixtures" / f"format_{storage.FORMAT}"


def manifests() -> dict[str, str]:
    """The text for each package. It shows what a file holds, and nothing of Python's names."""
    entries: dict[str, list[str]] = {}
    for schema in all_schemas():
        if schema.is_base:
            continue
        kind, *bases = kinds_of(schema.cls)
        lines = [f"{kind} ({', '.join(bases)})" if bases else kind]
        for name, field in sorted(schema.fields.items()):
            presence = "" if field.presence == "always" else f"  # {field.presence}"
            lines.append(f"    {name}: {field.type}{presence}")
        entries.setdefault(kind.partition(".")[0], []).append("\n".join(lines) + "\n")
    return {package: "\n".join(texts) for package, texts in entries.items()}


def main() -> None:
    texts = manifests()
    known = sorted({*texts, *(path.stem for path in FOLDER.glob("*.txt"))})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help=", ".join(known))
    packages = parser.parse_args().packages or known
    if unknown := set(packages) - set(known):
        parser.error(f"no schema belongs to {', '.join(sorted(unknown))}")
    if any(FOLDER.glob("*.ogive")):
        parser.error(f"format {storage.FORMAT} is released: a change needs a new format")
    FOLDER.mkdir(exist_ok=True)
    for package in packages:
        path = FOLDER / f"{package}.txt"
        if package in texts:
            path.write_text(texts[package], encoding="utf-8")
        else:
            path.unlink()


if __name__ == "__main__":
    main()
