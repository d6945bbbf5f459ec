"""The search that extends links to their neighbours, best candidate first."""
