"""torch_npu's caching allocator, its workspace allocator and their settings."""

from explorer.torch_npu.allocator import CachingAllocator, Stats
from explorer.torch_npu.config import Config

__all__ = ["CachingAllocator", "Config", "Stats"]
