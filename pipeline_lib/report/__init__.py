"""Self-contained HTML pages. Whatever comes from a user is escaped."""
