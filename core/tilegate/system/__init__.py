"""Cores, threads and the terminal."""
