"""The interfaces that jobs and stores implement."""
