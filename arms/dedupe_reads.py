from outlast import Arm, Context, Env


class DedupeReads(Arm):
    """Answers a read of a known, unchanged file with a one-line note.

    Cache: only appends, since a repeat is replaced before it is ever sent.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        return context.swap(
            {read: read.with_text("Unchanged.") for read in context.repeated_reads()}
        )
