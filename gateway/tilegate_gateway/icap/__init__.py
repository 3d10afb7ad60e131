"""ICAP (RFC 3507).

`parser` turns bytes into requests, `exchange` reads and answers one of them, and `server` keeps
the connections. `responses` and `uploads` decide what the answer is. They tell a body's kind with
`bodies`, and leave text to `texts`, multipart bodies to `parts` and pieces of files to `ranges`.
A download of video or PDF goes to `media`.
"""
