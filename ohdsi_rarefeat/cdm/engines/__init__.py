"""One small adapter per kind of database."""
