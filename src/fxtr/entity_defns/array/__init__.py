"""Typed arrays with named dimensions."""

from fxtr.entity_defns.array.array import Array
from fxtr.entity_defns.errors import ArrayError, ArrayTypeError

__all__ = ["Array", "ArrayError", "ArrayTypeError"]
