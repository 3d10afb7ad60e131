"""Running a bundle over a user's images: to measure it, to calibrate it, or to draft labels."""
