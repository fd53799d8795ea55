"""What users' own agent logs cost, and which settings would lower that."""
