"""Sources and sinks: a file for each format or database."""
