"""An arm that shortens each old result to its subject and its codes, as "Payment: PAY-7351"."""

import re

from outlast import Arm, ToolCall


class KeepCodes(Arm):
    def __call__(self, context, env):
        old = [call for call in context.of(ToolCall)[:-1] if call.intact]
        return context.swap({call: call.with_text(shortened(call.text)) for call in old})


def shortened(text):
    subject = re.split("[,.]", text)[0]
    return ". ".join([subject, *re.findall(r"\w+: [A-Z]{3}-\d+", text)])
