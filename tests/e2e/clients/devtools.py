"""devtools.py URL COMMAND...: opens a URL in Chromium, answers the proxy's challenge, and prints the page's text.

It speaks the DevTools protocol, as Puppeteer and Playwright do when they are given a proxy's login.
"""
import itertools
import json
import os
import subprocess
import sys
from urllib.parse import urlsplit

proxy = urlsplit(os.environ["https_proxy"])
browser = subprocess.Popen(
    ["sh", "-c", 'exec "$@" --remote-debugging-pipe 3<&0 4>&1 </dev/null >&2', "sh", *sys.argv[2:]],
    stdin=subprocess.PIPE, stdout=subprocess.PIPE)
numbers = itertools.count(1)
page = {}


def send(method, **params):
    number = next(numbers)
    browser.stdin.write(json.dumps({"id": number, "method": method, "params": params, **page}).encode() + b"\0")
    browser.stdin.flush()
    return number


def receive():
    text = bytearray()
    while (byte := browser.stdout.read(1)) != b"\0":
        text += byte or sys.exit("Chromium has ended")
    return json.loads(text)


def call(method, **params):
    number = send(method, **params)
    while (message := receive()).get("id") != number:
        if message.get("method") == "Fetch.requestPaused":
            send("Fetch.continueRequest", requestId=message["params"]["requestId"])
        elif message.get("method") == "Fetch.authRequired":
            send("Fetch.continueWithAuth", requestId=message["params"]["requestId"], authChallengeResponse={
                "response": "ProvideCredentials", "username": proxy.username, "password": proxy.password})
    return message["result"]


target = call("Target.createTarget", url="about:blank")
page.update(call("Target.attachToTarget", **target, flatten=True))
call("Fetch.enable", handleAuthRequests=True)
call("Page.navigate", url=sys.argv[1])
loaded = """new Promise(done => document.readyState == "complete" ? done() : addEventListener("load", done))"""
print(call("Runtime.evaluate", expression=loaded + ".then(() => document.body.innerText)", awaitPromise=True)
      ["result"]["value"])
page.clear()
send("Browser.close")
browser.wait()
