"""Locates the store, launches jobs and reads them back."""
