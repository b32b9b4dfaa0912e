from kg_bart_agent.agent import KgBartAgent as KgBartAgentAgent  # noqa: F401
