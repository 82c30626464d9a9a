"""The config file: its schema, and errors that name the line and the fix."""
