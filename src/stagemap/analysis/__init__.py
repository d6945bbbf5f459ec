"""Questions asked of a lineage: where the time goes, what changed, and what to try."""
