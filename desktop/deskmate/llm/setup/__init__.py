"""Installation of Ollama and its models. Besides code runs, the only code that may use the internet."""
