from fxtr import Array
from fxtr.entity_defns.query import DeferredSource, value


def column(schema, *cells):
    return Array.from_items([((i,), cell) for i, cell in enumerate(cells)], ("[i: int]", schema))


def values(query):
    return list(query.run().values())


def rows(query):
    return dict(query.run().items())


def field(name):
    return value().field(name)


class Later(DeferredSource):
    """A source with a type and no rows, whose scheduled queries come straight back."""

    def __init__(self, type):
        self.type = type

    def schedule_query(self, query):
        return query
