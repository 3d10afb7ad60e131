"""Pictures inside text, as `data:` URLs. Nothing here does I/O.

`scanner` finds where a URL's payload begins, `payloads` finds its end, decodes it and writes a
replacement, and `escapes` knows how pages, scripts and forms spell a character.
"""
