"""Sim-to-real adaptation methods."""
