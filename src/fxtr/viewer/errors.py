"""What a page raises when it cannot be shown. The reader sees the message."""


class PageError(Exception):
    status = 500


class BadRequest(PageError):
    status = 400


class NotFound(PageError):
    status = 404
