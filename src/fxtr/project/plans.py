"""What a job would do, worked out without calling a step."""

from dataclasses import dataclass, field

from fxtr.core.text_tables import text_table
from fxtr.core.wording import counted, dollars, duration, printable
from fxtr.entity_defns.display import cell_text
from fxtr.runner.forecast import NodeForecast
from fxtr.runner.job_run import JobRun
from fxtr.store.records import Failure


@dataclass(frozen=True)
class NodePlan:
    name: str
    keys_known: bool  # if not, it may have more calls than are counted here
    cached: int
    new: int
    changed: int
    undecided: int  # saved, but reusable only if inputs yet to be computed come out the same
    held: int  # of the changed ones, those that would wait for the user's word
    reasons: dict[str, int]  # what changed, and for how many calls
    seconds: float | None  # summed over the new and changed calls; None with nothing to go by
    cost: float | None


@dataclass(frozen=True, repr=False)
class Plan:
    nodes: dict[str, NodePlan]
    errors: dict[str, Failure] = field(default_factory=dict)  # that would stop the job
    complete: bool = True  # False if a workflow waits for a result before it adds more nodes

    def __repr__(self) -> str:
        rows = [["node", "cached", "new", "changed", "undecided", "call time", "cost", "why"]]
        rows += map(_row, self.nodes.values())
        lines = [text_table(rows, left=(0, 7))]
        if any(node.undecided for node in self.nodes.values()):
            lines.append(
                "Undecided calls are reused if the calls before them give the same results."
            )
        if not self.complete:
            lines.append("More nodes may follow: a workflow waits for a result to decide.")
        if held := sum(node.held for node in self.nodes.values()):
            lines.append(
                f"The job would hold back {counted(held, 'changed call')} as too expensive to redo"
                " unasked. To redo them, pass --overwrite-cache-conflicts."
            )
        lines += [f"{address} would fail:\n{e.traceback}" for address, e in self.errors.items()]
        return printable("\n".join(lines))


def read_plan(run: JobRun) -> Plan:
    assert run.forecast is not None
    run.forecast.finish()
    nodes = {}
    for tally in run.tallies:
        progress = tally.progress
        if tally.info.kind == "step" or (tally.info.kind == "workflow" and progress.unaligned):
            found = run.forecast.nodes.get(tally, NodeForecast())
            known = not progress.unaligned
            name = tally.path if tally.path not in nodes else f"{tally.path} ({tally.info.id})"
            nodes[name] = NodePlan(
                name=name,
                keys_known=known,
                cached=progress.cached,
                new=found.new,
                changed=found.changed,
                undecided=found.undecided,
                held=progress.held,
                reasons=dict(found.reasons.most_common()),
                seconds=found.seconds if known else None,
                cost=found.cost if known else None,
            )
    errors = dict(run.errors)
    if run.trial.unseen and not errors:
        message = run.trial.explain_unseen()
        errors[run.spec.root] = Failure("ValueError", message, message)
    return Plan(nodes, errors, all(each.result is not None for each in run.invocations))


def _row(node: NodePlan) -> list[str]:
    counts = (node.cached, node.new, node.changed, node.undecided)
    why = [*node.reasons, *([] if node.keys_known else ["its keys depend on results to come"])]
    return [
        cell_text(node.name),
        *(f"{count:,}" if count else "" if node.keys_known else "?" for count in counts),
        "?" if node.seconds is None else duration(node.seconds) if node.seconds else "",
        "?" if node.cost is None else dollars(node.cost) if node.cost else "",
        cell_text(", ".join(why), 200),
    ]
