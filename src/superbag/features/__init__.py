"""Pictures and documents as bags."""
