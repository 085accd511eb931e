"""The nearwise service, its command line and its bridges. Only the library is for import."""
