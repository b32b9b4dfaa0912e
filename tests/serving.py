"""The real server on a loopback port, and ways to call it."""

import contextlib
import http.client
import json
import threading
import time
from types import SimpleNamespace

import openai

from kg_bart_agent.serve.app import create_app
from kg_bart_agent.serve.guard import Access
from kg_bart_agent.serve.run import create_server, listen

MOON = [{"role": "user", "content": "how far away is the moon"}]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@contextlib.contextmanager
def serving(chat, api_key=None, *, folder=None, hosts=(), origins=()):
    access = Access(api_key, hosts, origins)
    app, listener = create_app(chat, access, folder), listen("127.0.0.1", 0, access)
    server = create_server(app)
    thread = threading.Thread(target=server.run, args=[[listener]])
    port = listener.getsockname()[1]
    thread.start()
    url = f"http://127.0.0.1:{port}"
    client = openai.OpenAI(base_url=f"{url}/v1", api_key=api_key or "unused", max_retries=0)
    try:
        yield SimpleNamespace(port=port, url=url, client=client, worker=app.state.worker)
    finally:
        server.should_exit = True
        thread.join()


def send(server, method, path, body=None, **headers):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
    return connection


def call(*arguments, **headers):
    with contextlib.closing(send(*arguments, **headers)) as connection:
        response = connection.getresponse()
        return response.status, json.load(response)


def complete(server, messages=MOON, **options):
    return server.client.chat.completions.create(model="kg-bart", messages=messages, **options)


def ask(server, text):
    return complete(server, [{"role": "user", "content": text}]).choices[0].message
