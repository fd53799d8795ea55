"""`outlast prompts`: how much of a fleet's rendered prompts a cache could share."""
