"""The code widget and the file viewer."""
