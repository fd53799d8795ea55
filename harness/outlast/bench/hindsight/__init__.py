"""Works out what a script would cost if its future were known, for the `hindsight` arm.

There are two results. The *schedule* says what the arm sends at each call, and is the cheapest that
a bounded search finds. The *bound* is a cost that no schedule can go below. docs/arms.md gives the
proof.

The modules, in the order in which a trial uses them:

- `foresight` is the runner's entry point, and computes the bound.
- `script_reader`, helped by `size_estimator`, reduces each conversation to a `timeline`: the
  sizes of its items, and the calls that need them. Start with `timeline`, which defines the terms.
- `holding_costs` prices keeping an item in the prompt, as if removals never broke the cache.
- `copies` uses those prices to choose between keeping a copy and fetching a new one. The bound
  needs nothing further.
- `lifetimes` turns those choices into the last call that needs each item.
- `eviction_problem` and `eviction_planner` decide when to remove the items that are no longer
  needed, given that a removal does break the cache.
- `search` runs the last two stages with several settings, and keeps the cheapest schedule.
- `player` applies that schedule to the real context, call by call.
"""
