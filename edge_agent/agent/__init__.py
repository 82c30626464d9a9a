"""The running service: wiring, ticks, state and the operator's commands."""
