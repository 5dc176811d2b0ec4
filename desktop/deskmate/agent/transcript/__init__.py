"""What a session records and emits. Imports nothing else from `agent`."""
