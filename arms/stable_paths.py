from outlast import Arm, Context, Env, Section


class StablePaths(Arm):
    """Names the system prompt's long paths indirectly, and defines them once at its end.

    Cache: copies that differ only in their paths share nearly all of their prompt.
    """

    def __call__(self, context: Context, env: Env) -> Context:
        lifted = [section.lift(lambda variable: variable.is_path) for section in context.sections]
        definitions: dict[str, Section] = {d.text: d for _, found in lifted for d in found}
        if not definitions:
            return context
        steadiest_first = sorted(definitions.values(), key=lambda section: section.volatility)
        return context.with_system([*(section for section, _ in lifted), *steadiest_first])
