from outlast import Arm, Context, Env


class Prefix(Arm):
    """Sends everything. The baseline.

    Cache: only appends, so every call reuses the whole of the one before.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        return context
