"""The shape of registry files and of stored records."""
