"""Users' labelled images, which training, evaluation and INT8 calibration all read."""
