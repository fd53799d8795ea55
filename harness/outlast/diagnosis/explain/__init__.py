"""What is wrong with the agent that someone already has: explain, record, compare, prompts."""
