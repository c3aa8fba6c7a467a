"""From a user's files to bags."""
