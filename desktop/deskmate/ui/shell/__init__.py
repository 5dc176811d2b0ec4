"""The application and its windows, which connect all other UI packages."""
