"""From a table of history to a model."""
