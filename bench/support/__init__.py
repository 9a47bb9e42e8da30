"""Plumbing that every layer uses: the console, files and downloads."""
