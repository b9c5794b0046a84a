"""Calibration and gap reports."""
