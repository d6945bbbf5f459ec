"""What every format is read into: graphs, operators, cost and source lines. Nothing here names a vendor."""
