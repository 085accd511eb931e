"""The nearwise service, its command line and its bridges. Only `client` is for import."""
