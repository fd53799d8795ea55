"""Gets the answers to a trial's calls.

- `trial_endpoint` asks a simulated or a live model. `reasoning_allowance` leaves room for a live
  one to think.
- `replaying_endpoint` answers from a recording instead.
"""
