"""Logging in through nginx with TLS, set up as docs/app.md says."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import time
import tomllib
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from micad.app import server as app
from micad.config.operations import AppSettings
from micad.store import users

MANUAL = (Path(__file__).parents[2] / "docs/app.md").read_text()
NAME, PASSWORD = "review.example.org", "a long enough phrase"


def example(language):
    return re.search(f"```{language}\n(.*?)```", MANUAL, re.S)[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def proxy(folder, port, app_port, own_address="127.0.0.1"):
    """The manual's server on a free port of loopback, with a certificate made for the test."""
    nginx = shutil.which("nginx", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
    if not nginx:
        pytest.skip("nginx is not installed")
    request = (
        f"req -x509 -newkey rsa:2048 -nodes -subj /CN={NAME} -addext subjectAltName=DNS:{NAME}"
    )
    command = ["openssl", *request.split(), "-keyout", "review.key", "-out", "review.pem"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    server = example("nginx").replace("443", f"127.0.0.1:{port}").replace("4300", str(app_port))
    paths = "".join(
        f"{name}_temp_path {folder};"
        for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}} http {{ {paths}"
        f" proxy_bind {own_address}; {server.replace('/etc/ssl', str(folder))} }}"
    )
    with subprocess.Popen([nginx, "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        try:
            while True:
                assert process.poll() is None, "nginx did not start"
                with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.05)
            yield
        finally:
            process.terminate()


@pytest.mark.server
def test_a_browser_logs_in_and_decides_through_the_proxy(home, cases, browser, tmp_path):
    users.add_user(home, "bo", PASSWORD)
    port, given = free_port(), tomllib.loads(example("toml"))["app"]
    # A browser takes any name under localhost for loopback, so no name is looked up.
    url = given["url"].replace(NAME, f"review.localhost:{port}")
    settings = AppSettings(**given | {"url": url, "port": free_port()})
    with app.serving(home, None, settings), proxy(tmp_path, port, settings.port):
        page = browser.new_page(ignore_https_errors=True)
        page.goto(f"{url}/cases/{cases()[0]['id']}")
        page.fill("[name=name]", "bo")
        page.fill("[name=password]", PASSWORD)
        page.get_by_role("button", name="Log in").click()
        page.get_by_role("button", name="Confirm").click()
        page.wait_for_selector(".notice")
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        page.close()
    assert len(cases(status="confirmed")) == 1


@pytest.mark.server
@pytest.mark.parametrize(("trusted", "status"), [(["127.0.0.2"], 303), (["127.0.0.1"], 429)])
def test_behind_a_trusted_proxy_one_visitor_locks_out_no_other(
    home, tmp_path, monkeypatch, trusted, status
):
    monkeypatch.setattr(users, "_MOST_BY_ADDRESS", 3)
    users.add_user(home, "bo", PASSWORD)
    port = free_port()
    settings = AppSettings(url=f"https://{NAME}:443", port=free_port(), trusted_proxies=trusted)

    def log_in(address, name):
        context = ssl.create_default_context(cafile=tmp_path / "review.pem")
        transport = httpx.HTTPTransport(verify=context, local_address=address)
        with httpx.Client(transport=transport, trust_env=False, timeout=60) as client:
            return client.post(
                f"https://127.0.0.1:{port}/login",
                data={"name": name, "password": PASSWORD},
                headers={"Host": NAME, "Origin": f"https://{NAME}"},
                extensions={"sni_hostname": NAME},
            ).status_code

    with app.serving(home, None, settings), proxy(tmp_path, port, settings.port, "127.0.0.2"):
        assert [log_in("127.0.0.3", f"guess{n}") for n in range(4)] == [403, 403, 403, 429]
        assert log_in("127.0.0.4", "bo") == status
