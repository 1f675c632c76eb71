"""Scores of detections, masks and belts against labels."""
