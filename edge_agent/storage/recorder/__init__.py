"""The recorder: every tick and alarm change, on disk under a size cap."""
