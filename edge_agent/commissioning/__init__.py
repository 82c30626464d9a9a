"""From a model and a server's address to a config that has been checked against the plant."""
