"""Questions asked of a Trace."""
