# An arm decides what each call sends. See docs/own-arms.md.
# To test code that you already ship, replace all this with: def arm(messages): ...

from outlast import Arm, Command, Context, Env


class MyArm(Arm):
    """Clears the output of earlier turns' commands, once there is enough of it."""

    # Each annotated attribute is a setting: --arm ./my_arm.py:batch=10k
    batch: int = 4_000

    def __call__(self, context: Context, env: Env) -> Context:
        # What you return is carried forward, so a cleared output is no longer `intact`.
        old = [out for out in context.of(Command) if out.intact and out.turn < env.turn]
        if sum(map(env.tokens, old)) < self.batch:
            return context  # only appending keeps the cache warm
        return context.clear(old, "[Output cleared.]")
