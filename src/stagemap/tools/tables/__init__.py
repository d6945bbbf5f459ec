"""Times in a layout of no one tool: tables, JSON and plain traces."""
