"""Naming the cause of a break. Where the evidence runs out, the cause is `edited`."""
