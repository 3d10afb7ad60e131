"""ICAP (RFC 3507).

`parser` turns bytes into requests, `exchange` reads and answers one of them, `responses` and
`uploads` decide what the answer is, and `server` keeps the connections.
"""
