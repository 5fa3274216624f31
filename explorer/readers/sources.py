"""Files on a disk or in a ZIP archive, and how much of them has been read."""

import zipfile
from collections.abc import Callable, Iterator, Sequence
from importlib.resources.abc import Traversable
from pathlib import Path

from explorer.errors import LimitError
from explorer.trace.tables import MAX_BYTES
from explorer.units import format_size

Progress = Callable[[int, int], None]

MAX_FILES = 20_000


def files_under(folder: Traversable, depth: int) -> Iterator[tuple[Traversable, list[Traversable]]]:
    """Each folder, down to `depth` levels below this one, with its files. Hidden ones aside."""
    level, seen = [folder], 0
    for _ in range(depth + 1):
        below = []
        for parent in level:
            entries = [x for x in parent.iterdir() if not x.name.startswith((".", "__MACOSX"))]
            if (seen := seen + len(entries)) > MAX_FILES:
                raise LimitError(f"more than the limit of {MAX_FILES:,} files; open a subfolder")
            entries.sort(key=lambda entry: entry.name)
            below += [entry for entry in entries if entry.is_dir()]
            yield parent, [entry for entry in entries if entry.is_file()]
        level = below


def first_bytes(file: Traversable) -> bytes:
    with file.open("rb") as stream:
        return stream.read(65_536)


def size_of(file: Traversable) -> int:
    if isinstance(file, zipfile.Path):
        return file.root.getinfo(file.at).file_size
    return Path(str(file)).stat().st_size


class Meter:
    """Reports progress in bytes of `files`, and refuses them if they are too large together."""

    def __init__(self, files: Sequence[Traversable], progress: Progress | None) -> None:
        self.total = sum(map(size_of, files))
        if self.total > MAX_BYTES:
            raise LimitError(f"larger than the limit of {format_size(MAX_BYTES)}")
        self._progress = progress
        self._done = 0.0

    def advance(self, size: float) -> None:
        self._done = min(self._done + size, self.total)
        if self._progress:
            self._progress(round(self._done), self.total)

    def finish(self) -> None:
        self.advance(self.total)
