"""Harness for the workflow conformance tests.

Each test gets a ``lab``: a project anchor and a root name that no other test uses. The anchor is
a file in an empty temporary directory, unless FXTR_CONFORMANCE_ANCHOR names a path inside an
existing project. That project is then shared by all tests, so whatever lives project-wide (cache
prefixes, project array names) has to be derived from ``lab.root``.

Every ``Lab`` method opens its own client on its own event loop. Anything that carries over from
one call to the next has therefore been persisted. An entity is only promised to outlive its client
when a job or a project array refers to it.
"""

import asyncio
import os
import uuid

import pytest

from fxtr.experiment.workflows import workflow
from fxtr.project.running import open_local_client, run_job

TIMEOUT_SECONDS = 120


class Lab:
    def __init__(self, anchor):
        self.anchor = anchor
        self.root = f"t{uuid.uuid4().hex[:16]}"

    def with_client(self, action, **client_options):
        """Open a client and return ``await action(client)``."""

        async def main():
            async with (
                asyncio.timeout(TIMEOUT_SECONDS),
                open_local_client(self.anchor, **client_options) as client,
            ):
                try:
                    return await action(client), None
                except Exception as error:
                    return None, error

        result, error = asyncio.run(main())
        if error is not None:
            raise error
        return result

    def run(self, flow, inputs=None, **options):
        """Run a job that should succeed and return its result array."""
        options = {"root": self.root, "open_browser": False, **options}
        return self.with_client(lambda client: run_job(client, flow, inputs or {}, **options))

    def attempt(self, flow, inputs=None, **options):
        """Run a job that may stop and return its final status."""

        async def action(client):
            handle = await client.submit(flow, inputs or {}, **{"root": self.root, **options})
            return await handle.wait()

        return self.with_client(action)

    def resume(self, job_id):
        """Resume a job and return its final status."""

        async def action(client):
            return await (await client.resume(job_id)).wait()

        return self.with_client(action)

    def result(self, job_id):
        """Read the result of a job that succeeded earlier."""

        async def action(client):
            return await (await client.job(job_id)).result()

        return self.with_client(action)

    def load(self, reference, **options):
        return self.with_client(lambda client: client.load(reference, **options))

    def addresses(self, prefix=None, **filters):
        """The sorted cache addresses at or under ``prefix``, by default this test's root."""
        entries = self.with_client(
            lambda client: client.list_cache_entries(prefix=prefix or self.root, **filters)
        )
        return sorted(entry.cache_address for entry in entries)

    def evaluate(self, build, **arrays):
        """Return the array behind the handle ``build(context, **handles)`` makes in a workflow.

        Each keyword array is added as a source array. The handle's type must be known before the
        data exists and must equal the type of the data.
        """
        seen = []

        async def body(context, handles):
            handle = build(context, **handles)
            promised = str(handle.type)
            seen.append((promised, await handle.observe()))

        self._run_body(body, arrays)
        promised, array = seen[-1]
        assert str(array.type) == promised
        return array

    def scheduling_error(self, build, **arrays):
        """Return the exception ``build(context, **handles)`` raises on the spot, if any."""
        seen = []

        async def body(context, handles):
            try:
                build(context, **handles)
            except Exception as error:
                seen.append(error)

        self._run_body(body, arrays)
        return seen[-1] if seen else None

    def _run_body(self, body, arrays):
        @workflow(name=f"conformance.adhoc_{uuid.uuid4().hex}")
        async def adhoc(context) -> bool:
            handles = {
                name: context.add_source_array(f"source_{name}", array)
                for name, array in arrays.items()
            }
            await body(context, handles)
            return True

        self.run(adhoc)


@pytest.fixture
def lab(tmp_path):
    anchor = os.environ.get("FXTR_CONFORMANCE_ANCHOR")
    if not anchor:
        launcher = tmp_path / "launch.py"
        launcher.touch()
        anchor = str(launcher)
    return Lab(anchor)


@pytest.fixture(autouse=True)
def reset_call_counts(request):
    """Start each test with its module's ``CALLS`` counter at zero."""
    getattr(request.module, "CALLS", {}).clear()
