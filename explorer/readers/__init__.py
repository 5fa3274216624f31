"""Files in, Trace out."""

import os
import zipfile
import zlib
from collections.abc import Callable
from importlib.resources.abc import Traversable
from pathlib import Path

from explorer.errors import InputError, LimitError, at
from explorer.ge.om import MAGIC as OM_MAGIC
from explorer.readers.export import is_export, read_export
from explorer.readers.om import read_om
from explorer.trace import Trace
from explorer.trace.export import MANIFEST
from explorer.trace.schema import SCHEMA
from explorer.trace.tables import MAX_BYTES
from explorer.units import format_size

__all__ = ["open_trace"]

Progress = Callable[[int, int], None]


def open_trace(path: str | os.PathLike[str], progress: Progress | None = None) -> Trace:
    """Open an export (a folder or ZIP) or a compiled `.om` model, recognised by its content.

    `progress(done, total)` is called now and then. Raises InputError.
    """
    location = Path(path).expanduser()
    try:
        if location.is_dir():
            with at(location):
                return _read_folder(location, progress)
        with location.open("rb") as file:
            start = file.read(4)
        if start == OM_MAGIC or location.suffix.lower() == ".om":
            return read_om(location)
        with at(location):
            if start.startswith(b"PK"):
                return _read_zip(location, progress)
            exported = location.name == MANIFEST or location.stem in SCHEMA
            if exported and is_export(location.parent):
                return read_export(location.parent, progress)
            raise InputError("not an export or a compiled .om model")
    except OSError as error:
        raise InputError(f"{location}: {error.strerror or error}") from None


def _read_folder(folder: Traversable, progress: Progress | None) -> Trace:
    if is_export(folder):
        return read_export(folder, progress)
    raise InputError(f"not an export: the folder has no {MANIFEST}")


def _read_zip(path: Path, progress: Progress | None) -> Trace:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise LimitError(f"unpacks to more than the limit of {format_size(MAX_BYTES)}")
            root = zipfile.Path(archive)
            inside = [entry for entry in root.iterdir() if entry.name != "__MACOSX"]
            zipped_a_folder = len(inside) == 1 and inside[0].is_dir()
            return _read_folder(inside[0] if zipped_a_folder else root, progress)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"a damaged or encrypted ZIP archive: {error}") from None
