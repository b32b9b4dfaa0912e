from parlai.tasks.interactive.agents import DefaultTeacher  # noqa: F401
