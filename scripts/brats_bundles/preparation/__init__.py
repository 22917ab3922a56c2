"""Bringing scans as they were acquired to what the networks know: aligned, at 1 mm, and without the skull."""
