"""Logging in, and what is checked of every request and added to every answer."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from micad.app.site import Form, Site, Visiting, is_local, redirect, render
from micad.config import InputError
from micad.store import users

LOOPBACK = ("127.0.0.1", "localhost", "::1")
TYPED = "typed-"  # before a field's name: the login carries it for the page that it interrupts
_NOT_STORED_YET = "Your session had ended, so nothing was stored. What you typed is kept."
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
    """Answer a request, with the security headers; or refuse it.

    Another host's name may have been rebound to this machine, and another origin may only follow
    a link.
    """
    # Browsers leave a scheme's default port out of an origin.
    public = (request.app.state.site.settings.url or "").rstrip("/").lower().removesuffix(":443")
    host = request.headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    origins = (
        None,
        f"http://{host.removesuffix(':80')}" if name in LOOPBACK else public,
        public or None,
    )
    is_same_origin = request.headers.get("origin") in origins
    is_same_origin &= request.headers.get("sec-fetch-site") in (None, "same-origin", "none")
    if name not in (*LOOPBACK, urlsplit(public).hostname):
        response: Response = PlainTextResponse("Unknown host. Set app.url to this address.", 400)
    elif request.method != "GET" and not is_same_origin:
        response = PlainTextResponse("A request from another site was refused.", 403)
    else:
        response = await answer(request)
    for header, value in _HEADERS.items():
        response.headers.setdefault(header, value)
    return response


@router.get("/login")
def login_page(request: Request, token: str = "", next: str = "/") -> Response:
    """Show the form; or, with the `token` of a one-time link, log in and go on to `next`."""
    site: Site = request.app.state.site
    if not token:
        return render("login", next=next, error="", typed={})
    with site.workspace.database(write=True) as database:
        if user := users.user_of_token(database, "link", token):
            users.delete_token(database, token)
            return _start_session(request, users.issue_token(database, "session", user), next)
        if users.user_of_token(database, "session", request.cookies.get(site.cookie, "")):
            return redirect("/")
    return render(
        "login", 403, next=next, error="This link has been used, or is too old.", typed={}
    )


@router.post("/login")
def log_in(request: Request, form: Form) -> Response:
    """Log in with a name and a password, or show the form again with why that failed."""
    site: Site = request.app.state.site
    next = form.get("next", "/")
    typed = {name[len(TYPED) :]: text for name, text in form.items() if name.startswith(TYPED)}
    name = form.get("name", "").strip()[:100]
    address = request.client.host if request.client else ""
    try:
        session = users.log_in(site.workspace, name, form.get("password", ""), address)
    except InputError as error:
        status = 429 if isinstance(error, users.TooManyAttempts) else 403
        return render("login", status, next=next, error=str(error), typed=typed)
    if typed and is_local(next):
        with site.workspace.database() as database:
            user = str(users.user_of_token(database, "session", session))
        site.drafts.keep(user, next, typed, _NOT_STORED_YET)
    return _start_session(request, session, next)


@router.post("/draft")
def keep_draft(visit: Visiting) -> Response:
    """Keep what was typed into a page that is being left."""
    if "page" in visit.form:
        visit.site.drafts.keep(visit.user, visit.form["page"], visit.form)
    return Response(status_code=204)


@router.post("/logout")
def log_out(request: Request, visit: Visiting) -> Response:
    """End the session."""
    with visit.database(write=True) as database:
        users.delete_token(database, request.cookies[visit.site.cookie])
    return redirect("/login")


def _start_session(request: Request, session: str, next: str) -> Response:
    """Return a redirect that sets the session's cookie. `next` counts only within this site."""
    site: Site = request.app.state.site
    response = redirect(next if is_local(next) else "/")
    seconds, secure = users.LIFETIME_SECONDS["session"], bool(site.settings.url)
    response.set_cookie(site.cookie, session, seconds, httponly=True, secure=secure)
    return response
