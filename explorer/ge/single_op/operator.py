"""A compiled single operator, as far as the runtime cares."""

from dataclasses import KW_ONLY, dataclass

from explorer.ge.fields import Parsed, parse_name
from explorer.units import Duration, Size, parse_count, parse_duration, parse_flag, parse_size


@dataclass(frozen=True)
class Operator:
    """`Operator("matmul", workspace="64 MiB")`. docs/dynamic.md explains each field."""

    name: str
    _: KW_ONLY
    workspace: Parsed[Size, int] = Parsed(parse_size, 0)  # GE's memory_size less its zero-copy part
    weights: Parsed[Size, int] = Parsed(parse_size, 0)
    p2p: Parsed[Size, int] = Parsed(parse_size, 0)
    run_time: Parsed[Duration, int] = Parsed(parse_duration, "100 us")
    cores: Parsed[int, int] = Parsed(parse_count, 0)
    dynamic: Parsed[bool, bool] = Parsed(parse_flag, False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", parse_name(self.name))
