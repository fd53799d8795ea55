from typing import ClassVar

from pydantic import PositiveInt

from outlast import Arm, Context, Env, FileRead


class SupersedeReads(Arm):
    """When a turn ends, stubs the earlier reads of each file that it read again, as omp does.

    Cache: breaks at the earlier read, however far back that is.
    """

    after: PositiveInt | None = None
    """Also act once the newer read has been sent this many times, without waiting for the turn."""

    search: ClassVar = {"after": [None, 1, 10]}

    def __call__(self, context: Context, env: Env) -> Context:
        superseded, read_again = [], set()
        for read in reversed(context.of(FileRead)):
            if read.intact and read.view in read_again:
                superseded.append(read)
            elif read.intact and env.is_over(read, self.after):
                read_again.add(read.view)
        return context.clear(superseded, "[A later read of this file replaces this one.]")
