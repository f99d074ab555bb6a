"""Errors that are the user's to mend, and so get a sentence rather than a traceback."""

BAD_USAGE, UNREACHABLE, TIMED_OUT = 2, 3, 4


class Failure(Exception):
    def __init__(self, message: str, exit_code: int = 1) -> None:
        super().__init__(message)
        self.exit_code = exit_code

    @classmethod
    def of(cls, error: Exception) -> "Failure | None":
        """None for a bug."""
        from pydantic import ValidationError

        from cellsvm.errors import CellsvmError
        from cellsvm_client import ClientError, Unreachable, WaitTimeout
        from cellsvm_schema.problem import explain

        match error:
            case Failure():
                return error
            case ValidationError():
                return cls(explain(error.errors()), BAD_USAGE)
            case Unreachable():
                return cls(str(error), UNREACHABLE)
            case WaitTimeout():
                return cls(str(error), TIMED_OUT)
            case CellsvmError() | ClientError():
                return cls(str(error))
            case OSError():
                return cls(f"{error.filename}: {error.strerror}." if error.filename else str(error))
        return None
