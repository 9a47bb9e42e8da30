"""From a request to its stages, test sets and depth sources. Nothing here imports torch."""
