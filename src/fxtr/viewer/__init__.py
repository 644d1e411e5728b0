"""The viewer: a project's jobs as web pages. Importing this loads only `view`."""

from fxtr.viewer.custom_views import view

__all__ = ["view"]
