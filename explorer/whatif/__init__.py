"""What would have happened otherwise."""

from explorer.whatif.advice import Recommendation, recommend
from explorer.whatif.fitting import Fit, fit
from explorer.whatif.renumbering import Renumbering, renumber
from explorer.whatif.replaying import Replay, replay
from explorer.whatif.sample_snapshot import simulated_snapshot
from explorer.whatif.sweeping import sweep

__all__ = [
    "Fit",
    "Recommendation",
    "Renumbering",
    "Replay",
    "fit",
    "recommend",
    "renumber",
    "replay",
    "simulated_snapshot",
    "sweep",
]
