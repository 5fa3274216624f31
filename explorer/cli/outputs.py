"""The files that a command writes: checked before its work, and saved whole or not at all."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Annotated, Self

import pandas as pd
import typer

from explorer.cli.terminal import warn, working
from explorer.errors import InputError
from explorer.trace import Trace, export
from explorer.units import parse_path

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Write the trace there, as CSV files.")
]
ChromeTrace = Annotated[
    Path | None,
    typer.Option(metavar="FILE.json", help="Write a timeline there, for Perfetto to open."),
]
Snapshot = Annotated[
    Path | None,
    typer.Option(metavar="FILE.pickle", help="Write the pools there, for PyTorch's memory viewer."),
]


class Outputs:
    """Made before the work, to refuse bad paths. A path is None if it was not asked for.

    An output that fails later is reported when the block ends, so that it costs neither the other
    outputs nor the printed answer.
    """

    def __init__(
        self, inputs: Iterable[str | Path], *files: Path | None, folder: Path | None = None
    ) -> None:
        self._problems: list[str] = []
        taken = {_real(path): "that is the input" for path in inputs}
        if folder is not None:
            target = _real(folder)
            with _writing(folder, "cannot write the export"):
                _try_creating_in(target)
                export.refuse_to_overwrite_strangers(parse_path(folder))
            own = (target, *(target / name for name in export.FILE_NAMES))
            taken |= dict.fromkeys(own, "the export goes there")
        for path in filter(None, files):
            if (target := _real(path)) in taken:
                raise InputError(f"{path}: {taken[target]}; choose another name")
            taken[target] = "another output goes there"
            with _writing(path):
                if parse_path(path).exists() and not target.is_file():
                    what = "a folder" if target.is_dir() else "not a regular file"
                    raise InputError(f"{path}: cannot write there: it is {what}")
                _try_creating_in(target.parent)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._problems and kind is None:
            raise InputError("; ".join(self._problems))

    def save(self, path: Path | None, make: Callable[[], bytes]) -> None:
        if path is not None:
            with self._attempt(str(path)), _writing(path):
                _replace(_real(path), make())

    def save_table(self, path: Path | None, make: Callable[[], pd.DataFrame]) -> None:
        def content() -> bytes:
            buffer = BytesIO()
            export.write_csv(make(), buffer)
            return buffer.getvalue()

        self.save(path, content)

    def save_trace(
        self,
        trace: Trace,
        folder: Path | None,
        chrome_trace: Path | None = None,
        snapshot: Path | None = None,
    ) -> None:
        if folder is not None:
            with self._attempt(f"the trace to {folder}"):
                trace.to_csv(folder)
        if chrome_trace is not None:
            from explorer.analysis.chrome_trace import chrome_trace as as_json

            self.save(chrome_trace, lambda: as_json(trace).encode())
        if snapshot is not None:
            from explorer.analysis.snapshot_export import snapshot_bytes

            self.save(snapshot, lambda: snapshot_bytes(trace))

    @contextmanager
    def _attempt(self, what: str) -> Iterator[None]:
        try:
            with working(f"Writing {what}"):
                yield
        except InputError as error:
            self._problems.append(str(error))
        else:
            warn(f"Wrote {what}")


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(parse_path(path)))  # `resolve` raises on a loop of links


@contextmanager
def _writing(path: Path, problem: str = "cannot write there") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {problem}: {error.strerror}") from None


def _try_creating_in(folder: Path) -> None:
    """Raises OSError as writing there would, and leaves nothing behind."""
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    tempfile.TemporaryFile(dir=nearest).close()


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    unfinished = target.parent / f".{target.name}.unfinished"
    try:
        unfinished.write_bytes(content)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
