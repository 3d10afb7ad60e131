"""The means printed in Ganguly, Mofrad and Kovashka, "Detecting Sexually Provocative Images"."""

from typing import NamedTuple


class Published(NamedTuple):
    accuracy: float
    f_measure: float
    sensitivity: float
    specificity: float


BY_FEATURES = {
    ("color_histogram", "direct"): Published(0.35, 0.35, 0.43, 0.30),
    ("color_histogram", "paper"): Published(0.41, 0.53, 0.83, 0.13),
    ("sift", "direct"): Published(0.36, 0.37, 0.47, 0.28),
    ("sift", "paper"): Published(0.39, 0.50, 0.75, 0.14),
    ("hog", "direct"): Published(0.36, 0.34, 0.40, 0.34),
    ("hog", "paper"): Published(0.37, 0.47, 0.70, 0.15),
    ("fc6", "direct"): Published(0.54, 0.56, 0.71, 0.43),
    ("fc6", "paper"): Published(0.50, 0.57, 0.83, 0.28),
    ("fc7", "direct"): Published(0.52, 0.53, 0.66, 0.43),
    ("fc7", "paper"): Published(0.51, 0.58, 0.83, 0.28),
    ("fc8", "direct"): Published(0.51, 0.49, 0.59, 0.45),
    ("fc8", "paper"): Published(0.50, 0.58, 0.84, 0.27),
}
BY_TRUE_LABELS = {
    "true_attributes": Published(0.55, 0.60, 0.83, 0.37),
    "true_moods": Published(0.59, 0.62, 0.84, 0.41),
}
FC7_MOODS = (0.98, 0.68, 0.62, 0.62, 0.97)
"""Accuracies, in the order of the label columns."""
FC7_ATTRIBUTES = (
    *(0.82, 0.78, 0.79, 0.87, 0.82, 0.94, 0.94, 0.84, 0.94),
    *(0.79, 0.94, 0.72, 0.88, 0.56, 0.97, 0.76, 0.66),
)
"""Accuracies in the order printed, which is not known to be that of the label columns."""
