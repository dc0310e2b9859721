"""The score of two texts: its value, its two halves, its explanation and its calibration."""
