"""The built-in assistants, and the registry that loads user and project assistants."""
