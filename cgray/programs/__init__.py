"""Reads a `Source` into a `Program`, and compiles that into a `Benchmark` to optimise. Private."""
