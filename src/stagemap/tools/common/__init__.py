"""What the readers and runners of several tools share."""
