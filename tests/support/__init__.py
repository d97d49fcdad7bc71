"""What the system tests, the guests' tests and the benchmarks share."""
