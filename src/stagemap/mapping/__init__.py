"""One algorithm that maps any graph to any other. It reads hints, and never asks for a format's name."""
