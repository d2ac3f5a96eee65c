"""Simulated patients and notes. Nothing here describes a real person."""
