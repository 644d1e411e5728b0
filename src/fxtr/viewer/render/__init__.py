"""Turning values, charts and graphs into HTML. All text from a job is untrusted."""
