"""The tuned solver's inner loops. docs/models.md states the algorithm.

A tile is copied into flat float32 planes with a margin at both ends and one idle pixel after each row, so every
loop has unit stride and vectorises. Idle pixels have conductance 0: nothing crosses them, or the image's edge.
Indices are unsigned to spare numba's test for negative ones.
"""
