"""Problems that can be read off a trace."""

import pandas as pd

from explorer.trace import Trace


def with_findings(trace: Trace) -> Trace:
    """`trace` with its findings frame filled in."""
    log = trace.log
    quirks = log[log["kind"] == "quirk"].drop_duplicates(["subject", "detail"])
    return trace.replace(
        findings=pd.DataFrame(
            {
                "kind": "upstream_quirk",
                "step": quirks["step"],
                "parties": quirks["subject"],
                "message": quirks["detail"],
            }
        )
    )
