"""Making a file that the server can decode out of the pieces in which players fetch video.

`mp4` walks boxes, `segments` tells init segments from fragments, `inits` remembers the former, and
`pieces` keeps ranges until they can be judged. Nothing here decodes a frame.
"""
