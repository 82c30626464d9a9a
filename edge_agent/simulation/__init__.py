"""Simulated plants, whose true values are known and whose faults can be switched on."""
