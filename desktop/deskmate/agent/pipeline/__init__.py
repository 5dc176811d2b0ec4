"""The coding pipeline of the guided dialect."""
