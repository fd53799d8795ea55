"""Turns a run's settings into trials, and refuses bad input before any call. Start with `plan`.

- `trial_plan` defines what is planned for each trial.
- `overrides` applies --set, or one point of a sweep, and `set_prices` the prices among those.
- `providers` loads the run's profiles, and `logged_models` those of a log's own models.
- `server_edits` adds the edits that an arm asks of the provider's server.
- `agent_refusals` lists what an agent cannot play.
"""
