"""From readings to results. Nothing here sleeps, logs, opens a file or reads a clock."""
