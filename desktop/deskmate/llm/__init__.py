"""The provider protocol and its implementations, chat requests, and model installation."""
