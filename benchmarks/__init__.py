"""Times every feature beside its peers. Run `make benchmark`, or `python -m benchmarks --help`."""
