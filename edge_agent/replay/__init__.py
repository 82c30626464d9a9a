"""History run through the live engine."""
