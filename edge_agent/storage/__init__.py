"""What is kept on disk. Every format carries a version."""
