from kg_bart_agent.tasks.chat import InteractiveWorld  # noqa: F401
