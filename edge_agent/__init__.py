"""Soft sensors for process plants."""
