"""Scoring any tool's masks, and comparing scored runs."""
