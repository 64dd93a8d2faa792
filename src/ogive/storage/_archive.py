"""The model file: a zip of a JSON document and arrays. See docs/reference/model-format.md."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from ogive import __version__
from ogive._files import atomic_path
from ogive.storage._decode import Builder, Decoder
from ogive.storage._encode import Encoder
from ogive.storage._migration import read_format_1
from ogive.storage._records import Record
from ogive.storage._schemas import SchemaError, UnknownKindError, kinds_of, schema_named

FORMAT = 2
# Four times the limits of format 1, so that any such file can be converted and saved again.
MAX_BYTES = 2**36
MAX_DOCUMENT_BYTES = 2**31

_DOCUMENT = "ogive.json"
# What zipfile, zlib, json, NumPy and the decoder raise for contents that make no sense.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class ModelFileError(ValueError):
    """A file is not a model that this version of ogive can load."""


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model, or a batch of distributions, as data. A failure leaves `path` as it was.

    Raises `NotStorableError` if the model holds a function or estimator of the user's own.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save({"weights": np.array([0.25, 0.75])}, f"{folder}/model.ogive")
    ...     load(f"{folder}/model.ogive")
    {'weights': array([0.25, 0.75])}
    """
    encoder = Encoder()
    root = encoder.encode(model, type(model).__name__)
    content = {"format": FORMAT, "ogive": __version__, "root": root, "objects": encoder.objects}
    document = json.dumps(content, allow_nan=False, separators=(",", ":")).encode()
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        with _new_member(archive, _DOCUMENT, deflate=True) as member:
            member.write(document)
        for number, array in enumerate(encoder.arrays):
            # Doubles barely shrink, and large batches of them would be slow to write.
            with _new_member(archive, f"arrays/{number}.npy", array.dtype != np.float64) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        _check_size(archive, path)


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. Only declared classes are built, and nothing is unpickled.

    Raises `ModelFileError` for a file that is damaged, of another kind, or from a newer release.
    """
    return load_as_base(path, {})


def load_as_base(path: str | os.PathLike[str], bases: Mapping[str, str]) -> Any:
    """As `load`, but a model whose kind is in `bases` is built as that base, from its fields alone.

    The model's own class is then never imported.
    """
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ModelFileError(f"{path} is not an ogive model file.")
        try:
            with zipfile.ZipFile(file) as archive:
                return Builder().rewrite(_as_base(_read(archive, path), bases))
        except ModelFileError:
            raise
        except UnknownKindError as error:
            raise ModelFileError(
                f"{path} holds a {error.args[0]!r}, which ogive {__version__} does not know. "
                "Upgrade ogive or, if the class is your own, import it before loading."
            ) from None
        except SchemaError as error:
            raise ModelFileError(f"{path} is damaged: {error}.") from None
        except _DAMAGE as error:
            raise ModelFileError(f"{path} is truncated or damaged ({error}).") from error


def _read(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> Any:
    if _DOCUMENT not in archive.namelist():
        raise ModelFileError(f"{path} is not an ogive model file: it holds no {_DOCUMENT}.")
    _check_size(archive, path)
    with archive.open(_DOCUMENT) as member:
        content = json.loads(member.read(MAX_DOCUMENT_BYTES))
    if content["format"] > FORMAT:
        raise ModelFileError(
            f"{path} was saved by ogive {content.get('ogive')} in format {content['format']}, but "
            f"ogive {__version__} reads up to format {FORMAT}. Upgrade ogive."
        )

    def read_array(number: int) -> np.ndarray:
        with archive.open(f"arrays/{number}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    if content["format"] == 1:
        records = read_format_1(content, read_array, lambda kind: kinds_of(schema_named(kind).cls))
    elif content["format"] == FORMAT:
        records = Decoder(content["objects"], read_array).decode(content["root"])
    else:
        raise ValueError(f"unknown format {content['format']}")
    return records


def _as_base(root: Any, bases: Mapping[str, str]) -> Any:
    if type(root) is not Record or root.kind not in bases:
        return root
    wanted = schema_named(bases[root.kind]).fields
    fields = {name: value for name, value in root.fields.items() if name in wanted}
    return Record(bases[root.kind], fields, root.absent)


def _new_member(archive: zipfile.ZipFile, name: str, deflate: bool) -> IO[bytes]:
    # A bare ZipInfo has a fixed date, so equal models give equal files.
    info = zipfile.ZipInfo(name)
    info.compress_type = zipfile.ZIP_DEFLATED if deflate else zipfile.ZIP_STORED
    return archive.open(info, "w", force_zip64=True)


def _check_size(archive: zipfile.ZipFile, path: str | os.PathLike[str]) -> None:
    total = sum(member.file_size for member in archive.infolist())
    if total > MAX_BYTES or archive.getinfo(_DOCUMENT).file_size > MAX_DOCUMENT_BYTES:
        raise ModelFileError(
            f"{path} is too large: a model file holds at most {MAX_BYTES >> 30} GiB, of which "
            f"{MAX_DOCUMENT_BYTES >> 30} GiB may be other than arrays of numbers."
        )
