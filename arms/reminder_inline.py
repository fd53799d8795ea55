from outlast import Arm, Context, Env, Reminder


class ReminderInline(Arm):
    """Keeps the reminder on the newest user message only, as OpenCode 1.x does.

    Cache: breaks on every turn after one with a reminder, at that turn's user message.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        return context.remove(old for old in context.of(Reminder) if old.turn != env.turn)
