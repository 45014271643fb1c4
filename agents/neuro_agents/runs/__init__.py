"""Running an algorithm: the loop, validation, folders, presets, comparisons and Ray."""
