"""Small tools that every layer uses: checked settings, files, seeds and deadlines."""
