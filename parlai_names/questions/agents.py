from kg_bart_agent.tasks.questions import DefaultTeacher  # noqa: F401
