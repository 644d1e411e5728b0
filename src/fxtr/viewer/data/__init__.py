"""Reading jobs in bulk, and keeping what was read."""
