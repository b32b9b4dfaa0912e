from kg_bart_agent.tasks.chat import InteractiveWorld, SelfChatWorld  # noqa: F401
