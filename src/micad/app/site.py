"""What every page is given: the workspace, who is asking, which feeds they see, and their form."""

import hashlib
import hmac
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, urlencode

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from pydantic import BaseModel

from micad.app.drafts import Draft, Drafts
from micad.app.jobs import Jobs
from micad.config import InputError
from micad.config.operations import AppSettings
from micad.report.templating import environment
from micad.store import users
from micad.store.database import Database
from micad.store.exceptions import reopen_cases_of_ended_exceptions
from micad.store.feed_choice import all_feeds
from micad.store.feeds import Feed
from micad.store.files import digest
from micad.store.queue import QueueView
from micad.store.runs import Run
from micad.store.workspace import Workspace

_FORM_BYTES = 100_000


class SessionEnded(Exception):
    """A page's `form` was sent by someone who is no longer logged in."""

    def __init__(self, form: dict[str, str]) -> None:
        self.form = form


class Site:
    """The app's state, which all requests share."""

    def __init__(self, workspace: Workspace, config: Path | None, settings: AppSettings) -> None:
        self.workspace = workspace
        self.config = config
        self.settings = settings
        self.jobs = Jobs(workspace, config)
        self.drafts = Drafts()
        # Cookies ignore the port, so each workspace needs a name of its own.
        self.cookie = f"micad-{digest(str(self.workspace.root))[:8]}"

    def feed_names(self) -> list[str]:
        """Return all feeds. While the settings cannot be read, those that have stored anything."""
        with suppress(InputError):
            return [feed.name for feed in all_feeds(self.workspace, self.config)]
        return [feed.name for feed in all_feeds(self.workspace, None)]


@dataclass
class Visit:
    """A request of a user who is logged in.

    Attributes:
        feeds: The names of the feeds that the user may see. Nothing of any other may reach them.
        token: What each of their forms must carry, against requests from other sites.
        last_event: The number of the user's action that led to this page, or 0.
        here: The page's address within the site. Its forms carry that as `page`.
    """

    site: Site
    user: str
    feeds: list[str]
    token: str
    form: dict[str, str]
    last_event: int
    here: str

    @property
    def workspace(self) -> Workspace:
        return self.site.workspace

    def database(self, *, write: bool = False) -> AbstractContextManager[Database]:
        """Return a context with one transaction on the workspace's database."""
        return self.workspace.database(write=write)

    def feed(self, name: str = "") -> Feed:
        """Return the feed `name`, or the user's first. One that they do not see is a 404."""
        if not self.feeds or name not in ("", *self.feeds):
            raise HTTPException(404, "There is no such feed.")
        return self.workspace.feed(name or self.feeds[0])

    def chosen_feeds(self, name: str) -> list[str]:
        """Return the one feed that a page's filter names, or without a name all that are seen."""
        return [self.feed(name).name] if name else self.feeds

    def run(self, name: str) -> Run:
        """Return a run of one of the user's feeds. Any other is a 404."""
        try:
            return self.workspace.run(name, [self.workspace.feed(feed) for feed in self.feeds])
        except InputError as error:
            raise HTTPException(404, str(error)) from None

    def page(self, name: str, **values: Any) -> HTMLResponse:
        """Return the template `name`, rendered for this user with their draft for it."""
        draft = self.site.drafts.to_show(self.user, self.here)
        return render(name, draft.status, visit=self, draft=draft, **values)


def render(name: str, status: int = 200, **values: Any) -> HTMLResponse:
    """Return the template `name` as a response."""
    template = environment("micad.app").get_template(f"{name}.html")
    defaults = {"visit": None, "draft": Draft(), "link": link}
    return HTMLResponse(template.render(defaults | values), status)


def link(path: str, view: BaseModel | None = None, **changes: Any) -> str:
    """Return a path with a view's filters, some of them changed. None takes a filter out."""
    filters = {**(view.model_dump(exclude_defaults=True) if view else {}), **changes}
    query = urlencode({name: value for name, value in filters.items() if value is not None})
    return f"{path}?{query}" if query else path


def is_local(address: str) -> bool:
    """Return True for an address that stays within this site."""
    return address.startswith("/") and address.isprintable() and address[1:2] not in ("/", "\\")


def redirect(path: str, view: BaseModel | None = None, **changes: Any) -> RedirectResponse:
    """Return the response that sends the browser on to `link(path, view, **changes)`."""
    return RedirectResponse(link(path, view, **changes), 303)


async def _read_form(request: Request) -> dict[str, str]:
    """Return the fields of a posted form. A body past the limit is not read to its end."""
    body = b""
    if request.method == "POST":
        async for chunk in request.stream():
            body += chunk
            if len(body) > _FORM_BYTES:
                raise HTTPException(413, f"A form can hold {_FORM_BYTES:,} bytes at most.")
    return dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True))


Form = Annotated[dict[str, str], Depends(_read_form)]


def _authenticate(request: Request, form: Form, did: int = 0) -> Visit:
    """Return the request's visit; or send it to the login, or refuse a form without its token."""
    site: Site = request.app.state.site
    session = request.cookies.get(site.cookie, "")
    with site.workspace.database() as database:
        user = users.user_of_token(database, "session", session)
        allowed = users.feeds_of(database, user) if user else None
    query = [(name, value) for name, value in request.query_params.multi_items() if name != "did"]
    here = f"{quote(request.url.path)}?{urlencode(query)}".removesuffix("?")
    if not is_local(form.get("page", "")):
        form.pop("page", None)
    if user is None and "page" in form:
        raise SessionEnded(form)
    if user is None:
        back = here if request.method == "GET" and here != "/" else None
        raise HTTPException(303, headers={"Location": link("/login", next=back)})

    token = hashlib.sha256(f"form {session}".encode()).hexdigest()
    feeds = [feed for feed in site.feed_names() if allowed is None or feed in allowed]
    request.state.visit = Visit(site, user, feeds, token, form, last_event=did, here=here)
    sent = form.get("token") or request.headers.get("x-token", "")
    if request.method != "GET" and not hmac.compare_digest(sent.encode(), token.encode()):
        raise HTTPException(403, "Nothing was stored, as that page was from an earlier login.")
    if "page" in form:  # a refusal keeps it anew
        site.drafts.discard(user, form["page"])
    reopen_cases_of_ended_exceptions(site.workspace)
    return request.state.visit


def _read_view(request: Request) -> QueueView:
    return QueueView.model_validate(dict(request.query_params))


Visiting = Annotated[Visit, Depends(_authenticate)]
Viewing = Annotated[QueueView, Depends(_read_view)]
