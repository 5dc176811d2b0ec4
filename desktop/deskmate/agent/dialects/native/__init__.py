"""The native dialect: the model receives the whole conversation and calls tools itself."""
