"""Build prompts, send them to the model and parse its replies."""
