"""Image translators."""
