"""The command line: one file per command, with heavy imports kept inside the command."""
