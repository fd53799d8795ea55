from outlast import Arm, Context, Env, Note, Section, Varies


class VolatileLast(Arm):
    """Puts the system prompt's invariant text first, and moves what varies to the end.

    Cache: lanes share the invariant text, and a clock is appended instead of rewritten.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        lifted = [section.lift(_varies_within_a_lane) for section in context.sections]
        definitions = {d.text: d for _, found in lifted for d in found}.values()
        fixed = [d for d in definitions if d.volatility < Varies.BY_CALL]
        moving = [d.text for d in definitions if d.volatility is Varies.BY_CALL]
        sections = [*(section for section, _ in lifted), *fixed]
        context = context.with_system(sorted(sections, key=lambda section: section.volatility))
        if not moving:
            return context
        return context.append(Note("\n".join(moving), turn=env.turn, step=env.step))


def _varies_within_a_lane(variable: Section) -> bool:
    return variable.varies >= Varies.BY_COPY
