"""The table from stream to external allocator. GE looks it up; `malloc` never does."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from explorer.acl import checks
from explorer.acl.blocks import Block
from explorer.acl.status import AclStatus
from explorer.acl.streams import Stream
from explorer.engine import Engine
from explorer.errors import AclError


@dataclass
class AllocatorDescriptor:
    """aclrtAllocatorDesc. Each function gets `obj` first, except `get_address`.

    `alloc(obj, size)` returns an opaque handle or None, and `get_address(handle)` its Block.
    """

    obj: Any = None
    alloc: Callable[[Any, int], Any] | None = None
    free: Callable[[Any, Any], None] | None = None
    get_address: Callable[[Any], Block] | None = None
    alloc_advise: Callable[[Any, int, Any], Any] | None = None


class AllocatorTable:
    """`sim.acl.allocators`, one for the whole process."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._by_stream: dict[Stream, AllocatorDescriptor] = {}

    def register(self, stream: Stream | None, descriptor: AllocatorDescriptor) -> None:
        """Copy the descriptor's fields, silently replacing an earlier registration."""
        stream = self._explicit(stream, "register_allocator")
        checks.own(self._engine, descriptor, AllocatorDescriptor)
        for required in ("obj", "alloc", "free", "get_address"):
            if getattr(descriptor, required) is None:
                raise self._invalid("register_allocator", f"the descriptor has no {required}")
        self._by_stream[stream] = replace(descriptor)
        self._log("register_allocator", stream)

    def unregister(self, stream: Stream | None) -> None:
        """Succeeds even when nothing is registered."""
        stream = self._explicit(stream, "unregister_allocator")
        if self._by_stream.pop(stream, None):
            self._log("unregister_allocator", stream)

    def get(self, stream: Stream | None) -> AllocatorDescriptor:
        """aclrtAllocatorGetByStream, which fails when nothing is registered."""
        if found := self.find(self._explicit(stream, "get_allocator")):
            return found
        raise self._invalid("get_allocator", "no allocator is registered for the stream")

    def find(self, stream: Stream | None) -> AllocatorDescriptor | None:
        return None if stream is None else self._by_stream.get(stream)

    def _explicit(self, stream: Stream | None, operation: str) -> Stream:
        self._engine.check_caller()
        if stream is None or checks.own(self._engine, stream, Stream).is_default:
            raise self._invalid(operation, "the default stream cannot have an allocator")
        return stream

    def _log(self, kind: str, stream: Stream) -> None:
        self._engine.log(kind, stream.owner, device=stream.device.id, stream=stream.id)

    def _invalid(self, operation: str, message: str) -> AclError:
        return self._engine.fail(AclError(AclStatus.INVALID_PARAM, operation, message))
