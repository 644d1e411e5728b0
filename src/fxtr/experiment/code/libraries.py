"""What counts in the objects of the standard library and installed packages.

Libraries are known by name, so none is imported unless the project has done so.
"""

import copyreg
import datetime
import hashlib
import random
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from fxtr.experiment.code.bytecode import fingerprint, nested
from fxtr.experiment.code.passive import (
    ABSENT,
    ancestors,
    class_attribute,
    is_a,
    is_atom,
    is_dunder,
    name_of,
    package_of,
)

_RESOURCE_PACKAGES = frozenset(
    {"_asyncio", "_queue", "_thread", "_weakrefset", "asyncio", "botocore", "concurrent"}
    | {"logging", "loguru", "multiprocessing", "os", "queue", "structlog", "threading"}
    | {"unittest", "weakref"}
)
_RESOURCE_METHODS = ("close", "aclose", "acquire", "__enter__", "__aenter__", "__next__")
_RESOURCE_NAME = re.compile(r"(Client|Connection|Engine|Limiter|Logger|Pool|Session|Console)$")


def is_resource(value: object) -> bool:
    """Whether an object is a client, lock, logger, file or the like, whose type alone counts."""
    cls = type(value)
    if package_of(cls) in _RESOURCE_PACKAGES:
        return True
    if _is_record(cls) or _reader(cls):
        return False
    return bool(_RESOURCE_NAME.search(name_of(cls))) or any(
        class_attribute(cls, name) is not ABSENT for name in _RESOURCE_METHODS
    )


def is_plain_class(cls: type) -> bool:
    """Whether instances hold nothing but their attributes."""
    return all(base is object or "__dict__" in dir(base) for base in ancestors(cls))


def attribute_counts(cls: type, name: str, value: object, *, owned: bool) -> bool:
    """Whether an attribute is data, and not the bookkeeping that libraries keep in private."""
    if is_dunder(name):
        return name in ("__wrapped__", "__pydantic_extra__", "__pydantic_private__")
    if class_attribute(cls, "get_params") is not ABSENT and name.startswith("_"):
        # A fitted estimator's private data counts. Its search tree tallies queries.
        return name != "_tree" and (owned or not is_atom(value))
    if owned:
        return True
    if type(value) is str and type(class_attribute(cls, name.lstrip("_"))) is property:
        return True  # such as the `_model_name` behind `model_name`
    return not name.startswith("_") and (_is_record(cls) or "cache" not in name)


def reduced(value: Any) -> list[Any]:
    """The arguments and state from which the object would be copied."""
    reducer = copyreg.dispatch_table.get(type(value))
    recipe = reducer(value) if reducer else value.__reduce_ex__(2)
    if isinstance(recipe, str):
        return [recipe]
    return [list(part) if isinstance(part, Iterator) else part for part in recipe[1:]]


def is_generator(value: object) -> bool:
    """Whether an object draws random numbers, and so changes with each use."""
    cls = type(value)
    return issubclass(cls, random.Random) or (
        name_of(cls) in ("Generator", "RandomState") and package_of(cls) == "numpy"
    )


def seed_of(generator: Any) -> list[Any]:
    """What decides a generator's numbers. Empty if the operating system seeded it."""
    if is_a(generator, random.SystemRandom):
        return []
    if is_a(generator, random.Random):
        return list(random.Random.getstate(generator)[1])
    bits = getattr(generator, "bit_generator", None) or generator._bit_generator
    entropy = getattr(bits.seed_seq, "entropy", None)
    if entropy is None:
        return [bits.state]
    is_unseeded = isinstance(entropy, int) and entropy.bit_length() > 96
    return [] if is_unseeded else [type(bits), entropy, bits.seed_seq.spawn_key]


def data_of(value: object) -> object | None:
    """The contents of a value whose attributes would say too much or too little, else None."""
    reader = _reader(type(value))
    return reader(value) if reader else None


def _is_record(cls: type) -> bool:
    markers = ("__dataclass_fields__", "__pydantic_fields__", "__struct_fields__")
    return any(class_attribute(cls, marker) is not ABSENT for marker in markers)


def _reader(cls: type) -> Callable[[Any], object] | None:
    names = (f"{package_of(base)}.{name_of(base)}" for base in ancestors(cls))
    return next((_READERS[name] for name in names if name in _READERS), None)


def _ndarray(value: Any) -> object:
    array = sys.modules["numpy"].asarray(value)
    if array.dtype.names:  # The padding between fields holds arbitrary bytes.
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "OT":
        return [array.shape, array.ravel().tolist()]
    return [array.shape, array.dtype.str, hashlib.sha256(array.ravel().view("u1")).hexdigest()]


def _pandas_column(column: Any) -> object:
    categories = getattr(column.dtype, "categories", None)
    return [str(column.dtype), categories, column.to_numpy()]


def _pandas_frame(frame: Any) -> object:
    return [frame.index, frame.columns, [_pandas_column(column) for _, column in frame.items()]]


def _moment(value: datetime.datetime | datetime.time) -> object:
    return [value.isoformat(), str(value.tzinfo)]


def _context_value(variable: Any) -> object:
    try:
        return [variable.get()]
    except LookupError:
        return []


def _template(template: Any) -> object:
    """A Jinja template's code, and the filters, globals and other templates that it names."""
    codes = [part.__code__ for part in (template.root_render_func, *template.blocks.values())]
    inner = [each for code in codes for each in nested(code)]
    texts = {text for code in inner for text in code.co_consts if type(text) is str}
    environment, standard = template.environment, sys.modules["jinja2.defaults"]
    tables = [
        (environment.filters, standard.DEFAULT_FILTERS),
        (environment.tests, standard.DEFAULT_TESTS),
        (template.globals, standard.DEFAULT_NAMESPACE),
    ]
    named: list[object] = [
        {name: table[name]}
        for table, usual in tables
        for name in sorted(texts.intersection(table))
        if table[name] is not usual.get(name, ABSENT)
    ]
    if any("get_template" in code.co_names for code in inner):
        for name in sorted(texts - {template.name}):
            with suppress(Exception):  # Most of its texts are not the names of templates.
                named.append(environment.get_template(name))
    return [*map(fingerprint, codes), *named]


def _query(query: Any) -> object:
    return [query.describe([f"source{n}" for n in range(len(query.sources))]), query.sources]


_READERS: dict[str, Callable[[Any], object]] = {
    "_contextvars.ContextVar": _context_value,
    "_struct.Struct": lambda layout: layout.format,
    "builtins.memoryview": bytes,
    "builtins.dict_keys": list,
    "builtins.dict_values": list,
    "builtins.dict_items": list,
    "datetime.datetime": _moment,
    "datetime.time": _moment,
    "datetime.date": lambda date: date.isoformat(),
    "decimal.Decimal": str,
    "fractions.Fraction": str,
    "re.Pattern": lambda pattern: [pattern.pattern, int(pattern.flags)],
    "uuid.UUID": str,
    "fxtr.Array": lambda array: array.entity_id.raw,
    "fxtr.EntityID": lambda reference: reference.raw,
    "fxtr.Query": _query,
    "PIL.Image": lambda image: [image.mode, image.size, image.tobytes()],
    "datasets.Dataset": lambda dataset: dataset._fingerprint,
    "jinja2.Template": _template,
    "msgspec.Decoder": lambda decoder: [decoder.type, decoder.strict, decoder.dec_hook],
    "numpy.MaskedArray": lambda array: [array.data, array.mask],
    "numpy.NpzFile": dict,
    "numpy.dtype": str,
    "numpy.generic": _ndarray,
    "numpy.ndarray": _ndarray,
    "numpy.ufunc": lambda ufunc: ufunc.__name__,
    "pandas.DataFrame": _pandas_frame,
    "pandas.Index": lambda index: [list(index.names), _pandas_column(index)],
    "pandas.Series": lambda series: [series.name, series.index, _pandas_column(series)],
    "polars.DataFrame": lambda frame: frame.get_columns(),
    "polars.Series": lambda series: [series.name, str(series.dtype), series.to_list()],
    "pyarrow.Array": lambda array: [str(array.type), array.to_pylist()],
    "pyarrow.ChunkedArray": lambda array: [str(array.type), array.to_pylist()],
    "pyarrow._Tabular": lambda table: [table.column_names, table.columns],
    "pydantic.FieldInfo": lambda field: dict(field.__repr_args__()),
    "pydantic.SecretBytes": lambda _: "",
    "pydantic.SecretStr": lambda _: "",
    "pydantic.TypeAdapter": lambda adapter: [adapter._type, adapter._config],
    "scipy.PPoly": lambda spline: [spline.x, spline.c, spline.extrapolate, spline.axis],
    "torch.Tensor": lambda t: (t.float() if "bfloat" in str(t.dtype) else t).numpy(force=True),
    "xarray.DataArray": lambda array: array.to_dict(data="array"),
    "xarray.Dataset": lambda dataset: dataset.to_dict(data="array"),
}
