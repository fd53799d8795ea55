from dataclasses import replace

from outlast import Arm, Context, Env, Reminder

ENDED = "The last reminder no longer applies."


class ReminderInOwnMessage(Arm):
    """Sends a reminder as its own message when it starts, changes or ends, as OpenCode 2.x does.

    Cache: only appends.
    """

    def __post_init__(self) -> None:
        self.turn_seen = 0

    def __call__(self, context: Context, env: Env) -> Context:
        opens_turn, self.turn_seen = env.turn != self.turn_seen, env.turn
        reminders = context.of(Reminder)
        standing = next((told.text for told in reversed(reminders) if told.own_message), ENDED)
        if reminders and not (new := reminders[-1]).own_message:
            repeated = new.text == standing
            return context.swap({new: None if repeated else replace(new, own_message=True)})
        if opens_turn and standing != ENDED and context.items[-1].step == env.step:
            return context.append(Reminder(ENDED, own_message=True, turn=env.turn, step=env.step))
        return context
