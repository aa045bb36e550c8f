"""Experts, their blend, calibration, gates, selection and rounds. Arrays in, arrays out."""
