from typing import ClassVar

from pydantic import PositiveInt

from outlast import Arm, Context, Env, FileEdit, FileRead


class DropCleanReads(Arm):
    """When a turn ends, drops every copy of each file that it read and did not edit.

    Cache: breaks at the first dropped copy, after every turn that read a file.
    """

    after: PositiveInt | None = None
    """Also drop a read once it has been sent this many times, without waiting for the turn."""

    search: ClassVar = {"after": [None, 5, 20]}

    def __call__(self, context: Context, env: Env) -> Context:
        reads = [read for read in context.of(FileRead) if read.intact]
        edited = {(edit.turn, path) for edit in context.of(FileEdit) for path in edit.paths}
        newest_clean = {
            read.path: read.step
            for read in context.of(FileRead)
            if env.is_over(read, self.after) and (read.turn, read.path) not in edited
        }
        copies = [read for read in reads if read.step <= newest_clean.get(read.path, -1)]
        return context.clear(copies, "[File dropped. Read it again if you need it.]")
