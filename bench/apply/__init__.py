"""Putting finished runs to work on pictures and videos."""
