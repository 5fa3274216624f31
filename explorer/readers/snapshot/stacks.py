"""Turns a recorded stack into an owner: the innermost line of the user's own code."""

import re
from typing import NamedTuple

from explorer.readers.snapshot.fields import Record, items, record, text

_NATIVE, _INTERPRETER, _FRAMEWORK, _LIBRARY, _USER = range(5)  # the highest rank owns the block
_LONGEST_NAME = 200


class Stack(NamedTuple):
    owner: str
    purpose: str
    depth: int = 0  # tells apart two calls from one line
    empties_cache: bool = False


NO_STACK = Stack("(no stack)", "tensor")


class Stacks:
    """Files share their stacks and file names widely, so each is looked at only once.

    An id stands for one object even after that is freed, as all came out of the pickle together.
    """

    def __init__(self, exported: bool) -> None:
        self.saw_torch_npu = False
        self.exported = exported  # by us: its one frame is the owner and the purpose
        self._stacks: dict[int, Stack] = {}
        self._by_frames: dict[tuple[int, ...], Stack] = {}
        self._files: dict[str, tuple[int, str]] = {}

    def __bool__(self) -> bool:
        return bool(self._stacks)

    def of(self, source: Record) -> Stack:
        frames = source.get("frames")
        if not frames:
            return NO_STACK
        stack = self._stacks.get(id(frames))
        if stack is None:
            # Equal stacks are often separate lists of the same frames.
            key = tuple(map(id, frames if type(frames) is list else items(source, "frames")))
            stack = self._by_frames.get(key) or self._read(frames)
            self._stacks[id(frames)] = self._by_frames[key] = stack
        return stack

    def _read(self, frames: list[object]) -> Stack:
        best, best_rank, best_file = record(frames[0]), -1, ""
        if self.exported:
            return Stack(text(best, "filename"), text(best, "name"), 1)
        empties_cache = False
        for item in frames:
            frame = record(item)
            filename = text(frame, "filename")
            rank, file = self._files.get(filename) or self._classify(filename)
            empties_cache = empties_cache or frame.get("name") == "empty_cache"
            if rank > best_rank:
                best, best_rank, best_file = frame, rank, file
                if rank == _USER:
                    break
        if best_rank == _NATIVE:
            return Stack("(native code)", "tensor", len(frames))
        line, name = best.get("line"), text(best, "name")[:_LONGEST_NAME]
        place = f"{best_file}:{line}" if type(line) is int else best_file
        return Stack(f"{place} {name}".strip(), "tensor", len(frames), empties_cache)

    def _classify(self, filename: str) -> tuple[int, str]:
        path = filename.replace("\\", "/")
        file = path.rpartition("/")[2][:_LONGEST_NAME]
        self.saw_torch_npu = self.saw_torch_npu or "/torch_npu/" in path
        if ("/ipykernel_" in path and file[:1].isdigit()) or path.startswith("<ipython"):
            rank, file = _USER, "cell"
        elif path in ("<stdin>", "<string>"):
            rank = _USER
        elif not path.endswith(".py"):
            rank = _INTERPRETER if path.startswith("<") else _NATIVE
        elif re.search(r"(^|/)torch(_npu)?/", path) and not re.search("/envs/torch(_npu)?/", path):
            rank = _FRAMEWORK
        elif "-packages/" in path:
            rank = _FRAMEWORK if "-packages/torch" in path else _LIBRARY
        else:
            rank = _INTERPRETER if re.search(r"/lib(64)?/python\d", path) else _USER
        self._files[filename] = rank, file
        return rank, file
