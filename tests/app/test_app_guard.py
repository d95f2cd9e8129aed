"""Who gets in, and from where."""

import socket
import subprocess
import sys

import httpx
import pytest

from micad.app import server as app
from micad.config import InputError
from micad.config.operations import AppSettings
from micad.store import users
from micad.store.workspace import Workspace

PASSWORD = "a long enough phrase"


@pytest.fixture
def stranger(serving):
    with httpx.Client(base_url=serving, trust_env=False, timeout=60) as client:
        yield client


def log_in(client, name="bo", password=PASSWORD, **form):
    return client.post("/login", data={"name": name, "password": password, **form})


def test_every_route_but_the_login_needs_a_login(home, stranger):
    paths = app.create_app(home, None, AppSettings()).openapi()["paths"]
    assert len(paths) > 12
    for path in paths.keys() - {"/login", "/static/{name}"}:
        url = path.format(
            id=1, number=1, direction="next", name=home.runs()[0].name, file="findings.csv"
        )
        for method in paths[path]:
            answer = stranger.request(method, url)
            assert (answer.status_code, answer.headers["location"][:6]) == (303, "/login"), path


def test_a_link_works_once_and_logging_out_ends_the_session(home, stranger, ann):
    link = app.one_time_link(home)
    cookie = stranger.get(link).headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie
    assert stranger.get("/").status_code == 200
    stranger.cookies.clear()
    assert stranger.get(link).status_code == 403
    stranger.cookies.update(ann.cookies)
    ann.send_form("/logout")
    assert stranger.get("/").status_code == 303


def test_users_come_and_go_by_the_command(home, stranger, micad):
    command = [sys.executable, "-m", "micad", "users", "add", "bo", "--out", home.root]
    assert subprocess.run(command, input=b"short\n", capture_output=True).returncode == 2
    subprocess.run(command, input=f"{PASSWORD}\n".encode(), capture_output=True, check=True)
    assert micad("users", "list", "--out", ".", cwd=home.root).stdout == "bo\n"
    assert log_in(stranger, next="/runs").headers["location"] == "/runs"
    assert log_in(stranger, next="//other.example").headers["location"] == "/"
    stored = b"".join(path.read_bytes() for path in home.root.glob("review/micad.db*"))
    assert b"$argon2id$" in stored
    assert not any(each.encode() in stored for each in (PASSWORD, *stranger.cookies.values()))
    micad("users", "remove", "bo", "--out", ".", cwd=home.root)
    assert stranger.get("/").status_code == 303
    assert log_in(stranger).status_code == 403


def test_attempts_are_limited_until_the_window_has_passed(home, stranger, monkeypatch):
    users.add_user(home, "bo", PASSWORD)
    assert [log_in(stranger, password="wrong").status_code for _ in range(6)] == [403] * 5 + [429]
    assert log_in(stranger, "BO").status_code == 429
    monkeypatch.setattr(users, "_ATTEMPT_SECONDS", 0)
    assert log_in(stranger).status_code == 303


def test_another_host_is_refused(ann):
    for host in ("other.example", "127.0.0.1.other.example:80", "localhost@other.example"):
        assert ann.get("/", headers={"Host": host}).status_code == 400
    assert ann.get("/login", headers={"Host": "localhost:1"}).status_code == 200


def test_another_site_decides_nothing(ann, cases):
    case = cases()[0]
    form = {"action": "normal", "version": case["version"], "token": ann.token}
    for headers, token in (
        ({"Origin": "https://other.example"}, ann.token),
        ({"Origin": "http://127.0.0.1:1"}, ann.token),
        ({"Origin": "null"}, ann.token),
        ({"Sec-Fetch-Site": "same-site"}, ann.token),
        ({}, ""),
    ):
        answer = ann.post(f"/cases/{case['id']}", data=form | {"token": token}, headers=headers)
        assert answer.status_code == 403
    assert ann.put("/check?name=a.csv", content=b"a,b").status_code == 403
    assert not cases(status="dismissed")


def test_every_answer_has_a_strict_content_policy(home, ann):
    for path in ("/", "/login", "/nowhere", "/static/app.js", "/?page=x"):
        headers = ann.get(path).headers
        assert "default-src 'none'" in headers["content-security-policy"]
        assert "unsafe" not in headers["content-security-policy"]
        assert headers["x-content-type-options"] == "nosniff"
    policy = ann.get(f"/runs/{home.runs()[0].name}/report.html").headers["content-security-policy"]
    assert "script-src 'sha256-" in policy and "frame-ancestors 'none'" in policy


def test_leaving_loopback_needs_an_address_behind_tls(tmp_path):
    home = Workspace(tmp_path)
    with pytest.raises(InputError, match="TLS"), app.serving(home, None, AppSettings(host="::")):
        pass


@pytest.mark.server
def test_behind_a_proxy_its_address_is_trusted_and_the_cookie_is_secure(home):
    users.add_user(home, "bo", PASSWORD)
    with socket.create_server(("127.0.0.1", 0)) as free:
        settings = AppSettings(port=free.getsockname()[1], url="https://review.example")
    proxy = httpx.Client(base_url=f"http://127.0.0.1:{settings.port}", trust_env=False, timeout=60)
    with app.serving(home, None, settings), proxy:
        proxy.headers.update({"Host": "review.example", "Origin": "http://review.example"})
        assert log_in(proxy).status_code == 403
        proxy.headers["Origin"] = settings.url
        assert "Secure" in log_in(proxy).headers["set-cookie"]
        assert app.one_time_link(home).startswith("https://review.example/login?")
