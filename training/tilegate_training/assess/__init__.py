"""Running a finished bundle over a user's images: to measure it, calibrate it or label them."""
