"""Datasets as their publishers lay them out. Nothing here imports torch."""
