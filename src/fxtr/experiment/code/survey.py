"""Identifying the steps of one job, which share what is found out about state and files."""

import threading
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any

from fxtr.experiment.code import registry
from fxtr.experiment.code.files import Files, Watch
from fxtr.experiment.code.identity import CodeIdentity
from fxtr.experiment.code.mutations import Search
from fxtr.experiment.code.ownership import Namespace, Project, namespace_of
from fxtr.experiment.code.passive import functions_in, is_dunder
from fxtr.experiment.code.paths import Code
from fxtr.experiment.code.state import State
from fxtr.experiment.code.symbols import Walk

_lock = threading.RLock()


@dataclass
class _Writers:
    """All steps and workflows, since any of them may write what the one in hand reads."""

    of_steps: Search
    of_workflows: Search
    searched: set[FunctionType] = field(default_factory=set)


class Survey:
    def __init__(self, *, of_job: bool = True) -> None:
        self._state = State(of_job=of_job)
        self._writers: dict[str | None, _Writers] = {}  # by the installed package that counts
        self._files = Files()
        self._watches: dict[str, Watch] = {}  # by the digest of an identity
        self._searched_for_files: set[FunctionType] = set()

    def identify(self, function: object) -> CodeIdentity:
        """The identity of a step's code, with names bound as they are now.

        Imports any module of the project that the step would import as it runs.
        """
        functions = functions_in(function)
        home = functions[-1].__globals__ if functions else namespace_of(type(function))
        project = Project(home)
        with _lock:
            registry.capture_new_modules()
            if is_step := not registry.is_workflow(function):
                Search(project, self._state).run([function])
            self._search_others(home)
            walk = Walk.settled(function, project, self._state)
            code = Code(walk.reached, project)
            writers = partial(self._file_writers, home, functions, code.reached if is_step else [])
            watch = Watch()
            identity = walk.identity(self._files.read_by(code, writers, watch))
            self._watches[identity.digest] = watch
            return identity

    def edited_file(self, code: CodeIdentity) -> Path | None:
        """A file that is no longer as it was when it counted toward this identity."""
        watch = self._watches.get(code.digest)
        return watch.edited() if watch else None

    def close(self) -> None:
        """The job is over: whatever changes its steps' state from now on is an edit."""
        with _lock:
            self._state.leave()

    def _file_writers(self, home: Namespace, own: list[FunctionType], met: list[Any]) -> Code:
        """The code of the steps that have not yet been searched for the files they write."""
        known = self._searched_for_files
        steps = [*registry.current_steps(home, known), *(f for f in own if f not in known)]
        known.update(steps)
        search = Search(Project(home, may_import=False), State())
        search.run(step for step in steps if not registry.is_workflow(step))
        # Operators call methods that no code names, as in `cache[key] = value`.
        unnamed = [
            each for each in met if type(each) is not FunctionType or is_dunder(each.__name__)
        ]
        return Code([*search.reached, *unnamed], search.project, writing=True)

    def _search_others(self, home: Namespace) -> None:
        project = Project(home, may_import=False)
        if project.package not in self._writers:
            # What a workflow assigns is a setting for its steps, which must count.
            self._writers[project.package] = _Writers(
                Search(project, self._state), Search(project, self._state, tallies_only=True)
            )
        writers = self._writers[project.package]
        for function in registry.current_steps(home, writers.searched):
            writers.searched.add(function)
            search = writers.of_workflows if registry.is_workflow(function) else writers.of_steps
            search.run([function])


def identify(function: object) -> CodeIdentity:
    """One step's identity, outside any job."""
    return Survey(of_job=False).identify(function)
