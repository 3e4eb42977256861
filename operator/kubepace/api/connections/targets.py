"""What a connection calls: a URL or a program."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, HttpUrl


def _without_credentials(url: HttpUrl) -> HttpUrl:
    if url.username or url.password:
        raise ValueError("credentials in a URL would reach the logs; use basicAuth")
    return url


def base_url(url: HttpUrl) -> HttpUrl:
    if url.query or url.fragment:
        raise ValueError("give the server's base URL, with no ? or # part")
    return url


def _command(written: Any) -> Any:
    if isinstance(written, str):
        raise ValueError("write a list such as [program, argument]; no shell reads it")
    return written


def _runnable(command: list[str]) -> list[str]:
    if not command or not command[0]:
        raise ValueError("the list must begin with a program")
    if "{" in command[0]:
        raise ValueError("placeholders belong in the arguments, not in the program's name")
    if any("\0" in word for word in command):
        raise ValueError("no program can be given a NUL character")
    return command


Url = Annotated[HttpUrl, AfterValidator(_without_credentials)]
BaseUrl = Annotated[Url, AfterValidator(base_url)]
Command = Annotated[list[str], BeforeValidator(_command), AfterValidator(_runnable)]
