from kg_bart_agent.tasks.pretraining import DefaultTeacher  # noqa: F401
