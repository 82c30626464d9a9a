"""The drift alarm on real records with injected faults, beside other detectors, and in the simulated mill."""
