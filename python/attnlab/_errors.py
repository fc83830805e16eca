class Unsupported(ValueError):
    """A kernel or machine cannot serve a request. Raise it under a check to skip the case."""

    __module__ = "attnlab"


class CacheFull(RuntimeError):
    """A cache refuses an operation, and is as it was. Raise it under a check to refuse one."""

    __module__ = "attnlab"


class DeviceFault(RuntimeError):
    """An emulated kernel did something wrong. The text has a line for each distinct site."""

    __module__ = "attnlab"
