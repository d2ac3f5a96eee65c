"""From a cohort's events to model inputs."""
