"""Settings, and reading them from files."""
