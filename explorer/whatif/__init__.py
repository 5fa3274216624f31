"""What would have happened otherwise."""

from explorer.whatif.advice import Recommendation, recommend
from explorer.whatif.replaying import Replay, replay
from explorer.whatif.sample_snapshot import simulated_snapshot

__all__ = ["Recommendation", "Replay", "recommend", "replay", "simulated_snapshot"]
