"""Reports for people: a model's card, the training report and the replay report."""
