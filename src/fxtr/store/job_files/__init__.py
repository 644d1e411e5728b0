"""Job files: one job and all that it reaches. docs/store.md describes the format."""
