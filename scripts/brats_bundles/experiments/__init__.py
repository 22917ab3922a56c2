"""The papers' tables, from training to print."""
