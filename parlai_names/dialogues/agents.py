from kg_bart_agent.tasks.dialogues import DefaultTeacher  # noqa: F401
