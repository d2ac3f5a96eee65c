"""Clinical standards, turned into patients, events, enrolment and records."""
