"""A plan is a graph of stages. This module reads plans without running them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fxtr.entity_defns.query.schemas import check_type
from fxtr.entity_defns.query.stages import Rename, Sel, Select, Source, Stage
from fxtr.entity_defns.query.trampoline import Recursion, unwind
from fxtr.entity_defns.schema import ArrayType


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The last stage of a query. `spelling` is its Python text, with its inputs in their places."""

    stage: Stage
    type: ArrayType
    spelling: Sequence[str | Plan]

    def __post_init__(self) -> None:
        check_type(self.type)

    @property
    def inputs(self) -> list[Plan]:
        return [part for part in self.spelling if isinstance(part, Plan)]


@dataclass(frozen=True)
class RowWise:
    """How each row of a query's result comes from one row of its only source."""

    selected: dict[int, int | str]
    """The key that `sel` fixes, by position among the source's dimensions."""

    path: tuple[str, ...] | None
    """The chain of fields that gives the value, or None when the value must be computed."""


def shared_stages(plan: Plan) -> set[Plan]:
    """The stages that feed several others."""
    seen: set[Plan] = set()
    shared: set[Plan] = set()
    pending = [plan]
    while pending:
        for earlier in pending.pop().inputs:
            if earlier in seen:
                shared.add(earlier)
            else:
                seen.add(earlier)
                pending.append(earlier)
    return shared


def describe(plan: Plan, sources: Sequence[Any], names: Sequence[str]) -> str:
    """The plan as Python text. A part that is used twice is spelled once, as `(q1 := ...)`."""
    source_names = dict(zip(map(id, sources), names, strict=True))
    shared = shared_stages(plan)
    labels: dict[Plan, str] = {}
    pieces: list[str] = []

    def write(node: Plan) -> Recursion[None]:
        if isinstance(node.stage, Source):
            pieces.append(source_names[id(node.stage.source)])
            return
        if node in labels:
            pieces.append(labels[node])
            return
        parts = node.spelling
        if node in shared:
            labels[node] = f"q{len(labels) + 1}"
            parts = [f"({labels[node]} := ", *parts, ")"]
        for part in parts:
            if isinstance(part, str):
                pieces.append(part)
            else:
                yield write(part)

    unwind(write(plan))
    return "".join(pieces)


def row_wise(plan: Plan) -> RowWise | None:
    stages = []
    while isinstance(plan.stage, Select | Sel | Rename):
        stages.append(plan.stage)
        (plan,) = plan.inputs
    if not isinstance(plan.stage, Source):
        return None
    remaining = list(range(len(plan.type.dims)))
    selected: dict[int, int | str] = {}
    path: tuple[str, ...] | None = ()
    for stage in reversed(stages):
        if isinstance(stage, Sel):
            selected |= {remaining[position]: key for position, key in stage.keys.items()}
            remaining = [position for position in remaining if position not in selected]
        elif isinstance(stage, Select):
            more = stage.expression.path
            path = None if path is None or more is None else path + more
    return RowWise(selected, path)
