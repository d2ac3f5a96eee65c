"""From records to a segmented corpus."""
