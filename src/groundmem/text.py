"""The one place where the bytes of a user's file become text."""


def decode(data: bytes) -> str:
    """The text in `data`, as editors and spreadsheets save it: by its byte order mark, UTF-8 or Windows-1252.

    The order is fixed, because statistical detectors misread short files.
    """
    from bs4.dammit import UnicodeDammit  # It takes as long to load as NumPy.

    if not data:
        return ""
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252", "latin-1"]).unicode_markup or ""
