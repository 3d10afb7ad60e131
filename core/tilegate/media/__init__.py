"""Video and PDF, which can be of any length, and so are read and scored a round at a time.

`formats` detects them. `video` and `pdf` are the programs that decode them in a sandbox, and send
`messages` with their pictures to `reading`, which chooses the views as it is done for images.
"""

from tilegate.media.formats import MEDIA_SNIFF_BYTES, is_media, sniff_media

__all__ = ["MEDIA_SNIFF_BYTES", "is_media", "sniff_media"]
