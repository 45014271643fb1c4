"""Our speed beside our peers', measured side by side. Run `python -m scripts.benchmarks --help`."""
