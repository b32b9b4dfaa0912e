"""ParlAI teachers and worlds, installed as `kg_bart_agent.tasks`."""
