"""Clinical codes, headings and labels: one spelling for each, and the official lists."""
