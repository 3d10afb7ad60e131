"""The libraries that run a bundle's two graphs. Each is imported only when it is used.

`targets` chooses the hardware, and `loading` makes an `engine.Engine` for it.
"""
