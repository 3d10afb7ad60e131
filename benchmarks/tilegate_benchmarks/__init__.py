"""Measurements of speed and accuracy, which `tilegate bench` runs."""
