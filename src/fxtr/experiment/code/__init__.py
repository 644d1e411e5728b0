"""Code identity: a digest of a step, and of the code, constants and files that it reaches.

Each line builds on those above it:

    identity, passive, ownership      the stored form; looking into objects; whose code is whose
    bytecode, syntax, sources         a running function's syntax tree, and its digest
    credentials                       what is never counted or shown
    usage, scope                      the names that a function uses, and what they stand for
    libraries, hints, classes         what counts in a library's object, an annotation, a class
    objects, values, preview          taking a value apart, hashing it and showing it
    state, registry, mutations        what steps change as they run, and how it started
    paths, files                      the paths that steps read and write; those files' content
    symbols                           the walk from a step to all that it reaches
    survey                            all of these for one job: start here
"""

from fxtr.experiment.code.identity import CodeIdentity, Symbol, changes
from fxtr.experiment.code.registry import capture, mark_workflow
from fxtr.experiment.code.survey import Survey, identify

__all__ = ["CodeIdentity", "Survey", "Symbol", "capture", "changes", "identify", "mark_workflow"]
