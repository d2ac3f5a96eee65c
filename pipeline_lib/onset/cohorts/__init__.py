"""Who is in a cohort on which index date, and with which label."""
