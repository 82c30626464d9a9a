"""The whole agent on a virtual clock. The same seed gives the same record, but for the footprints."""
