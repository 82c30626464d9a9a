"""Who may come in by the network: the users as the running agent knows them, and the limits on signing in."""
