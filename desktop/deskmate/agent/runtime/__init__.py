"""The conversation state and the turn that dialects operate on."""
