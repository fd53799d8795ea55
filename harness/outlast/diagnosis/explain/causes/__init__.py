"""Names the cause of a cache break.

When the evidence points to nothing more specific, the cause is `edited`.
"""
