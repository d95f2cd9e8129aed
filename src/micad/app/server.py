"""Putting the app together, and serving it."""

import getpass
import logging
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from starlette.exceptions import HTTPException as Refusal

from micad.app import (
    actions,
    audit_pages,
    case_page,
    columns,
    downloads,
    exceptions,
    guard,
    learning,
    models,
    party_page,
    queue_page,
    retrying,
    runs,
    trends,
    uploads,
)
from micad.app.drafts import Draft
from micad.app.site import SessionEnded, Site, Visit, link, redirect, render
from micad.config import InputError
from micad.config.operations import AppSettings
from micad.history.rebuilding import catch_up_with_all
from micad.report.page import refresh_pages
from micad.report.templating import environment
from micad.store import users
from micad.store.address import PORT, app_url, save_app_url
from micad.store.database import DatabaseFailure
from micad.store.decisions import last_verdict
from micad.store.workspace import Workspace

log = logging.getLogger("micad")

_ASSETS = {"app.css": "text/css", "app.js": "text/javascript", "icon.svg": "image/svg+xml"}
_PAGES = (
    guard,
    queue_page,
    case_page,
    party_page,
    actions,
    exceptions,
    trends,
    runs,
    audit_pages,  # these two before the downloads, whose path would match theirs too
    columns,
    downloads,
    retrying,
    uploads,
    learning,
    models,
)
_REFRESH_SECONDS = 10
_INVALID = (RequestValidationError, ValidationError)
_NOT_STORED = (sqlite3.OperationalError, DatabaseFailure)
_REFUSED = (Refusal, InputError, OverflowError, *_NOT_STORED, *_INVALID)


def create_app(workspace: Workspace, config: Path | None, settings: AppSettings) -> FastAPI:
    """Return the app, with every page behind the guard."""
    # FastAPI would send addresses, which hold values, to any collector that the environment names.
    silent: Any = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=silent)
    app.state.site = Site(workspace, config, settings)
    app.middleware("http")(guard.guard)
    for module in _PAGES:
        app.include_router(module.router)
    app.get("/static/{name}")(_asset)
    for error in _REFUSED:
        app.add_exception_handler(error, _refusal_page)
    app.add_exception_handler(SessionEnded, _login_with_draft)
    return app


@contextmanager
def serving(workspace: Workspace, config: Path | None, settings: AppSettings) -> Iterator[Thread]:
    """Serve in a thread, which is yielded once requests are taken. `micad serve` uses this too.

    `store.address.app_url(workspace, run)` gives a run's page, also in other processes.
    """
    with _listen(settings) as listener:
        # Or the body of each answer would wait 40 ms for the acknowledgement of its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        host, port = listener.getsockname()[:2]
        local = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        save_app_url(workspace, (settings.url or local).rstrip("/"))
        catch_up_with_all(workspace)
        app = create_app(workspace, config, settings)
        uploads.resume_uploads(app.state.site)
        options = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,  # an address can hold a token, or a value that was searched for
            proxy_headers=bool(settings.url),
            forwarded_allow_ips=[str(network) for network in settings.trusted_proxies],
            server_header=False,
            timeout_graceful_shutdown=3,
        )
        server, stopped = uvicorn.Server(options), Event()
        threads = [
            Thread(target=server.run, args=([listener],), daemon=True),
            Thread(target=_refresh_reports, args=(workspace, stopped), daemon=True),
        ]
        for thread in threads:
            thread.start()
        try:
            yield threads[0]
        finally:
            server.should_exit = True
            stopped.set()
            for thread in threads:
                thread.join()


def one_time_link(workspace: Workspace, feed: str | None = None) -> str:
    """Return a link that logs in whoever can write to the workspace, under their login name.

    With a `feed`, it leads to that feed's cases.
    """
    with workspace.database(write=True) as database:
        token = users.issue_token(database, "link", getpass.getuser())
    first_page = link("/", feed=feed) if feed else None
    return app_url(workspace) + link("/login", token=token, next=first_page)


def _listen(settings: AppSettings) -> socket.socket:
    """Return the socket on which the app listens. Off loopback, that needs a proxy with TLS."""
    if settings.host not in guard.LOOPBACK and not settings.url:
        raise InputError(
            f"app.host = '{settings.host}' would send passwords in the clear. Put a proxy with TLS "
            "in front, and set app.url to its address."
        )
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    if settings.port is None and not settings.url:  # any port will do, as the link names it
        with suppress(OSError):
            return socket.create_server((settings.host, PORT), family=family)
        settings = settings.model_copy(update={"port": 0})
    port = PORT if settings.port is None else settings.port
    try:
        return socket.create_server((settings.host, port), family=family)
    except OSError as error:
        raise InputError(
            f"The app cannot listen on port {port}: {error.strerror}. Choose another with --port "
            "or app.port."
        ) from None


def _refresh_reports(workspace: Workspace, stopped: Event) -> None:
    """Bring new verdicts into the stored reports now and then, and once more at the end."""
    with workspace.database() as database:
        shown = last_verdict(database)
    ending = False
    while not ending:
        ending = stopped.wait(_REFRESH_SECONDS)
        with workspace.database() as database:
            before, shown = shown, last_verdict(database)
        try:
            refresh_pages(workspace, before)
        except (OSError, InputError) as error:
            log.warning("A report could not be brought up to date: %s", error)


def _asset(name: str) -> Response:
    """Send the style sheet, the script or the icon."""
    if name not in _ASSETS:
        raise HTTPException(404)
    content = environment("micad.app").get_template(name).render()
    return Response(content, headers={"Cache-Control": "max-age=600"}, media_type=_ASSETS[name])


def _refusal_page(request: Request, error: Exception) -> Response:
    """Return the page that says why a request was refused. For a form, that is its own page."""
    status, text, headers = 400, str(error), None
    if isinstance(error, Refusal):
        status, text, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, _INVALID):
        first = error.errors()[0]
        text = f"'{(first['loc'] or ['value'])[-1]}' is not valid: {first['msg']}."
    elif isinstance(error, _NOT_STORED):
        status, text = 503, f"Nothing was stored, as the database says: {error}. Try again."
    visit: Visit | None = getattr(request.state, "visit", None)
    draft = Draft()
    if visit and "page" in visit.form:
        visit.site.drafts.keep(visit.user, visit.form["page"], visit.form, text, status)
        return redirect(visit.form["page"])
    if visit:  # the page itself may have gone
        draft = Draft(visit.site.drafts.to_show(visit.user, visit.here).typed)
    response = render("refusal", status, text=text, visit=visit, draft=draft)
    response.headers.update(headers or {})
    return response


def _login_with_draft(request: Request, error: Exception) -> Response:
    """Return the login, which carries a form's fields back to its page."""
    form = error.form if isinstance(error, SessionEnded) else {}
    message = "Your session has ended, and nothing was stored. Log in to go on where you were."
    return render("login", 403, next=form["page"], error=message, typed=form)
