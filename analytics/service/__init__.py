"""`analytics serve`: a REST API, a web page and a scheduler over the run store."""
