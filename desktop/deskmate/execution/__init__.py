"""Code execution: the sandbox, resource limits, file effects and test runs."""
