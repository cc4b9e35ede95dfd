class UserError(Exception):
    """A problem that the user can fix. Its message is shown as it is, with no traceback.

    `code` and `param` go into the HTTP API's error object.
    """

    def __init__(self, message: str, *, code: str = "invalid_value", param: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.param = param
