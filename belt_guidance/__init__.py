"""Ground points in metres -> plant map -> belts -> guidance, on NumPy and SciPy alone."""
