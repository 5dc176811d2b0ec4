"""Project services, conversations and the turn runner."""
