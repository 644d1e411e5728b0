"""Schemas, arrays, queries and dataclass entities."""
