"""The copy of the project that runs work on, without its secrets."""
