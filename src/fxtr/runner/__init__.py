"""Turns a graph into calls: align, look up, schedule, execute, record."""
