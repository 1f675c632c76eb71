"""`label`: crop labels for an unlabelled drive, from the planting pattern."""
