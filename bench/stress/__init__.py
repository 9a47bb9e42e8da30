"""What translated weather does to a perception model."""
