"""Historian exports in, wide tables out. Only the reading side needs the train extra."""
