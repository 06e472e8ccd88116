"""Forging presses seen from the side. A press's frame has x to the right, y away from the camera
and z up, with its origin in the middle of the die's face.
"""
