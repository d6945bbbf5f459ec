"""Before and after: which builds are set against each other, and the one report of what changed."""
