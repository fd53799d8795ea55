"""How --help is laid out: commands by the user's job, and flags by what they are for."""

import click

JOBS = {
    "Choose a strategy": "run report show tune list init",
    "Cut your agent's bill, from its logs": "spend advise import",
    "Find out why a cache broke": "explain record compare prompts",
    "Guard against regressions in CI": "check nightly",
    "Stand in for an endpoint, or measure one": "serve calibrate",
}
_FLAG_SECTIONS = {
    "A real endpoint": """live base_url model api api_key_env stream replies real_time probe
        allow_outside_files max_cost max_total_tokens retries timeout""",
    "What may get worse": """cost_tolerance endurance_tolerance cached_tolerance kept_tolerance
        break_tolerance loss_tolerance max_drift""",
    "The report": "per_turn baseline min_kept max_missing format output",
}
_FEW_FLAGS = 20
_LONGEST_SUMMARY = 80


class GroupedCommands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl(
                    (name.ljust(width), self.commands[name].get_short_help_str(_LONGEST_SUMMARY))
                    for name in names.split()
                )


class GroupedFlags(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = _FLAG_SECTIONS if len(self.params) > _FEW_FLAGS else {}
        titles = {name: title for title, names in sections.items() for name in names.split()}
        records: dict[str, list[tuple[str, str]]] = {title: [] for title in ("Options", *sections)}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                records[titles.get(str(parameter.name), "Options")].append(record)
        for title, rows in records.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows, col_max=24)
