"""The built-in scorers and their metrics."""
