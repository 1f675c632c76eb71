"""The two published detectors, written from their papers' descriptions."""
