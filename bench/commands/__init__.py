"""What each command does, for the command line and the Python functions alike."""
