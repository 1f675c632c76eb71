"""A procedural vegetable field with exact truth, for the demo, tests, benchmarks and training."""
