"""What is computed from fitted trees."""
