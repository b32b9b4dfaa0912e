"""What the agent needs to fit into ParlAI: options, messages, schedules, run files and the zoo."""
