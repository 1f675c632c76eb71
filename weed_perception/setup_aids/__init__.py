"""Helping an operator to set up: the mount's calibration, and the doctor."""
