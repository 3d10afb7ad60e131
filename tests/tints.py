from PIL import Image

from imaging.pictures import blotches


def tinted(seed, colour, size=(192, 128)):
    """A different picture for each seed, which the colour bundle takes for this colour."""
    return Image.blend(blotches(seed, size), Image.new("RGB", size, colour), 0.5)
