"""The allocators that keep freed memory for later requests, in place of returning it."""

from explorer.ge.allocators.device import Allocators

__all__ = ["Allocators"]
