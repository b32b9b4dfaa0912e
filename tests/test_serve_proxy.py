"""Hosts and origins, and the server behind a real nginx with TLS on loopback."""

import contextlib
import http.client
import json
import re
import shutil
import socket
import ssl
import subprocess
from pathlib import Path

import pytest

from kg_bart_agent import cli
from tests import browsing
from tests.serving import MOON, call, send, serving, wait_until

CHAT = "/v1/chat/completions"
QUESTION = json.dumps({"messages": MOON})
WIKI = "https://wiki.example.com"
NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server { listen 127.0.0.1:PORT ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem; LOCATION }
}
"""
CERTIFY = (
    "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem "
    "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
)
NEEDS_NGINX = pytest.mark.skipif(not shutil.which("nginx"), reason="the proxy is untested: no nginx on PATH")


@pytest.fixture(scope="module")
def server(shipped):
    with serving(shipped, hosts=["chat.example.com"], origins=[WIKI]) as running:
        yield running


@contextlib.contextmanager
def nginx(folder, location):
    subprocess.run(CERTIFY.split(), cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)).replace("LOCATION", location))
    with subprocess.Popen(["nginx", "-p", folder, "-c", "nginx.conf"]) as process:
        try:
            wait_until(lambda: (folder / "nginx.pid").exists() or process.poll() is not None)
            yield port
        finally:
            process.terminate()


@NEEDS_NGINX
def test_behind_nginxs_defaults_our_page_may_post_and_another_site_may_not(server, tmp_path):
    location = f"location / {{ proxy_pass {server.url}; access_log posts.log; }}"
    post = "fetch(arguments[0], {method: 'POST', mode: 'no-cors', body: arguments[1]}).finally(arguments[2])"

    def statuses():  # another site's page cannot read the status, so nginx tells it
        return re.findall(r'"POST [^"]*" (\d+)', (tmp_path / "posts.log").read_text())

    with nginx(tmp_path, location) as port, browsing.chromium() as driver:
        driver.execute_cdp_cmd("Security.setIgnoreCertificateErrors", {"ignore": True})
        for site in (f"https://127.0.0.1:{port}/", f"{server.url}/health"):
            driver.get(site)
            driver.execute_async_script(post, f"https://127.0.0.1:{port}{CHAT}", QUESTION)
        wait_until(lambda: len(statuses()) == 2)
    assert statuses() == ["200", "403"]


@NEEDS_NGINX
def test_the_manuals_nginx_settings_pass_on_the_public_address_and_a_large_upload(server, tmp_path):
    manual = (Path(__file__).parent.parent / "docs" / "server.md").read_text(encoding="utf-8")
    location = re.search(r"```nginx\n(.*?)```", manual, re.S)[1].replace("http://127.0.0.1:8000", server.url)

    def through(method, path, body, host):
        trust = ssl.create_default_context(cafile=tmp_path / "cert.pem")
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", port, context=trust)) as connection:
            connection.request(method, path, body, {"Host": host, "Origin": f"https://{host}"})
            return json.load(connection.getresponse())

    with nginx(tmp_path, location) as port:
        message = through("POST", CHAT, QUESTION, "chat.example.com")["choices"][0]["message"]
        assert message["annotations"][0]["url_citation"]["url"].startswith("https://chat.example.com/v1/windows/")
        assert through("POST", CHAT, QUESTION, "other.example")["error"]["code"] == "forbidden_host"
        blank = through("PUT", "/v1/documents/blank.txt", " " * 2_000_000, "chat.example.com")
        assert "no text" in blank["error"]["message"]


@pytest.mark.parametrize(("origin", "status"), [(WIKI, 200), (f"{WIKI}.other.example", 403)])
def test_only_a_named_origin_may_call_the_api(server, origin, status):
    assert call(server, "GET", "/v1/models", Origin=origin, Sec_Fetch_Site="cross-site")[0] == status
    with contextlib.closing(send(server, "OPTIONS", CHAT, Origin=origin, Access_Control_Request_Method="POST")) as ask:
        allowed = ask.getresponse().getheader("Access-Control-Allow-Origin")
    assert allowed == (WIKI if status == 200 else None)


def test_a_rebound_name_is_refused_though_its_page_is_of_the_same_origin(server):
    assert call(server, "GET", "/v1/models", Host="other.example", Sec_Fetch_Site="same-origin")[0] == 403


def test_hosts_and_origins_are_spelled_as_browsers_do(capsys):
    args = cli.parse(["serve", "--allow-host", "Chat.Example.com:8443", "--allow-origin", f"{WIKI.upper()}:443/"])
    assert (args.allow_host, args.allow_origin) == (["chat.example.com"], [WIKI])
    with pytest.raises(SystemExit):
        cli.parse(["serve", "--allow-origin", "*"])
    assert "not one origin" in capsys.readouterr().err
