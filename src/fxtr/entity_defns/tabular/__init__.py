"""Between arrays and flat tables of named columns, wherever those come from."""

from fxtr.entity_defns.tabular.assembly import assemble
from fxtr.entity_defns.tabular.columns import BadCell, Column, Table, ValueColumn
from fxtr.entity_defns.tabular.request import Request

__all__ = ["BadCell", "Column", "Request", "Table", "ValueColumn", "assemble"]
