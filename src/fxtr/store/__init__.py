"""Keeps results, job records and entities, a batch at a time."""
