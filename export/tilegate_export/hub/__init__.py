"""Importing an image classifier that was published for timm or transformers."""
