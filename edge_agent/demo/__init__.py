"""Simulated plants, a broker and the real agent in one process."""
