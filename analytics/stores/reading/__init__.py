"""Reads files: local or on an object store, plain or compressed, in any of `formats.FORMATS`."""
