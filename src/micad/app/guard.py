"""Logging in, and what is checked of every request and added to every answer."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from micad.app.site import Form, Site, Visiting, go, page
from micad.config import InputError
from micad.store import users
from micad.store.database import transaction

LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

router = APIRouter()


async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """Another host's name may be a rebound one, and another origin may only follow a link."""
    public = (request.app.state.site.settings.url or "").rstrip("/").lower()
    host = request.headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    origins = (None, f"http://{host}" if name in LOOPBACK else public, public or None)
    own = request.headers.get("origin") in origins
    own &= request.headers.get("sec-fetch-site") in (None, "same-origin", "none")
    if name not in (*LOOPBACK, urlsplit(public).hostname):
        response: Response = PlainTextResponse("Unknown host. Set app.url to this address.", 400)
    elif request.method != "GET" and not own:
        response = PlainTextResponse("A request from another site was refused.", 403)
    else:
        response = await answer(request)
    for header, value in _HEADERS.items():
        response.headers.setdefault(header, value)
    return response


@router.get("/login")
def login_page(request: Request, token: str = "", next: str = "/") -> Response:
    site: Site = request.app.state.site
    if not token:
        return page("login", next=next, error="")
    with transaction(site.workspace.root, write=True) as database:
        if user := users.holder(database, "link", token):
            users.spend(database, token)
            return _enter(request, users.issue(database, "session", user), next)
        if users.holder(database, "session", request.cookies.get(site.cookie, "")):
            return go("/")
    return page("login", 403, next=next, error="This link has been used, or is too old.")


@router.post("/login")
def log_in(request: Request, form: Form) -> Response:
    root, next = request.app.state.site.workspace.root, form.get("next", "/")
    name = form.get("name", "").strip()[:100]
    address = request.client.host if request.client else ""
    try:
        return _enter(request, users.log_in(root, name, form.get("password", ""), address), next)
    except InputError as error:
        status = 429 if isinstance(error, users.TooManyAttempts) else 403
        return page("login", status, next=next, error=str(error))


@router.post("/logout")
def log_out(request: Request, visit: Visiting) -> Response:
    with visit.database(write=True) as database:
        users.spend(database, request.cookies[visit.site.cookie])
    return go("/login")


def _enter(request: Request, session: str, next: str) -> Response:
    site: Site = request.app.state.site
    local = next.startswith("/") and next.isprintable() and next[1:2] not in ("/", "\\")
    response = go(next if local else "/")
    seconds, secure = users.SECONDS["session"], bool(site.settings.url)
    response.set_cookie(site.cookie, session, seconds, httponly=True, secure=secure)
    return response
