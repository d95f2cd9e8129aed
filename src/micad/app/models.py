"""A feed's models, and going back to an earlier one."""

from contextlib import suppress

from fastapi import APIRouter, HTTPException, Response

from micad.app.site import Visiting, redirect
from micad.config import InputError
from micad.store.decisions import Reviewer
from micad.store.feeds import Feed
from micad.store.model_info import ModelInfo, read_info

router = APIRouter()


def models_of(feed: Feed) -> dict[str, ModelInfo | None]:
    """Return the feed's models by version, the newest first, with None for a damaged one."""
    models: dict[str, ModelInfo | None] = dict.fromkeys(reversed(feed.versions()))
    for version in models:
        with suppress(InputError):
            models[version] = read_info(feed.model_folder(version))
    return models


@router.post("/models")
def use_model(visit: Visiting, feed: str = "") -> Response:
    """Make the form's `model` the current one, if that is still the one that its page showed."""
    chosen, version = visit.feed(feed), visit.form.get("model", "")
    if version not in chosen.versions():
        raise HTTPException(404, "There is no such model.")
    read_info(chosen.model_folder(version), verify=True)
    with visit.database(write=True) as database:
        if visit.form.get("current") != (chosen.current() or ""):
            raise HTTPException(409, f"Nothing was changed: {chosen.current()} is in use by now.")
        chosen.make_current(version)
        Reviewer(database, chosen.name, visit.user).log_event("chose the model", version)
    return redirect("/learning", feed=feed or None)
