"""A benchmark harness for image translation and sim-to-real adaptation."""
