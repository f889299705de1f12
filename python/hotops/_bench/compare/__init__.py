"""`bench compare`: builds of hotops against each other."""
