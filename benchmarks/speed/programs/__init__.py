"""Programs that the benchmark starts as processes. Each imports only what it needs, since its memory is measured."""
