"""Agents as files. An export format is a module here, and a suffix in `storage.save`."""
