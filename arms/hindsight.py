from outlast import Arm, Context, Env


class Hindsight(Arm):
    """A yardstick, not a strategy: it sees the whole script, as no agent can.

    It plays the cheapest schedule that it can find while keeping every message and reply, and all
    that a step needs or quotes. Its trial has `bound`, a proven floor under any such schedule.

    Cache: breaks when the rest of the script will repay that.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        if not hasattr(env, "play_schedule"):
            raise ValueError("it is shown the script only when it plays alone. Use --arm hindsight")
        played: Context = env.play_schedule(context, env)
        return played
