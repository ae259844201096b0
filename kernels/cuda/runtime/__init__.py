"""Devices, memory, compiling and launches."""
