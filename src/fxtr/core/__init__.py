"""IDs and the canonical encoding."""
