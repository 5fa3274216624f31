"""The ACL runtime on simulated devices: memory, streams and events."""

from explorer.acl.blocks import Block
from explorer.acl.costs import Costs
from explorer.acl.events import Event
from explorer.acl.profiles import DeviceProfile
from explorer.acl.runtime import Runtime
from explorer.acl.status import AclStatus
from explorer.acl.streams import Stream

__all__ = ["AclStatus", "Block", "Costs", "DeviceProfile", "Event", "Runtime", "Stream"]
