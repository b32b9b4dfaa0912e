from kg_bart_agent.plugin.zoo import download  # noqa: F401
