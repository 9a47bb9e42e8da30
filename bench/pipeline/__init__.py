"""Carrying out plans: prepare, train, evaluate and publish. Torch is imported only when there is work."""
