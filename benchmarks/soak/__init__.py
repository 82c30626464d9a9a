"""The agent under a long run of kills and freezes."""
