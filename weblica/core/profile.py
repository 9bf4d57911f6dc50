"""How the visitor's browser is set up. A snapshot keeps it, so that replay asks for what recording asked for."""

from typing import Any

from pydantic import BaseModel, Field


class StorageState(BaseModel, frozen=True):
    """Cookies and web storage, in the form that Playwright saves."""

    cookies: list[dict[str, Any]] = []
    origins: list[dict[str, Any]] = []


class Profile(BaseModel, frozen=True):
    """The visitor's viewport, locale, time zone, user agent and stored sign-in."""

    width: int = Field(1280, ge=100, le=8192)
    height: int = Field(720, ge=100, le=8192)
    locale: str = Field("en-US", pattern=r"^[A-Za-z]{2,3}(-[A-Za-z0-9]{2,8})*$")
    timezone: str = "UTC"
    user_agent: str | None = None
    storage: StorageState | None = None


class Fingerprint(BaseModel, frozen=True):
    """The browser build and the installed fonts. Screenshots repeat to the pixel only where both are the same."""

    browser: str
    fonts: str
