"""Tables of what the store holds. Nothing here imports torch."""
