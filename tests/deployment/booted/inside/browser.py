"""Prints a page of the dashboard, whose own certificate it trusts. With a password it signs in as carla, and acts."""

import json
import ssl
import sys
from urllib import request

trust = ssl.create_default_context(cafile="/var/lib/edge-agent/unit3/pki/dashboard.pem")
browser = request.build_opener(request.HTTPSHandler(context=trust), request.HTTPCookieProcessor())


def fetch(path, body=None, token=""):
    headers = {"Content-Type": "application/json", "X-Session-Token": token}
    return browser.open(request.Request(f"https://127.0.0.1:8443{path}", body and body.encode(), headers)).read()


match sys.argv[1:]:
    case [path]:
        print(fetch(path).decode())
    case [password, action]:
        session = json.loads(fetch("/api/sign-in", json.dumps({"name": "carla", "password": password})))
        print(fetch("/api/act", action, session["token"]).decode())
