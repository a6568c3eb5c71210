"""websocket_talk.py URL: opens a WebSocket with the token, exchanges messages, and prints what happened."""
import asyncio
import base64
import http.client
import os
import sys
from urllib.parse import urlsplit

from websockets.exceptions import InvalidStatusCode
from websockets.legacy.client import connect


def tunnel(host):
    """Before release 15, websockets leaves a proxy to its caller."""
    proxy = urlsplit(os.environ["https_proxy"])
    login = base64.b64encode(f"{proxy.username}:{proxy.password}".encode()).decode()
    connection = http.client.HTTPConnection(proxy.hostname, proxy.port)
    connection.set_tunnel(host, 443, {"Proxy-Authorization": "Basic " + login})
    connection.connect()
    return {"sock": connection.sock, "server_hostname": host}


async def talk(url):
    route = tunnel(urlsplit(url).hostname) if "https_proxy" in os.environ else {}
    headers = {"Authorization": "Bearer " + os.environ["API_KEY"]}
    async with connect(url, extra_headers=headers, subprotocols=["chat"], **route) as socket:
        print(socket.subprotocol, *(extension.name for extension in socket.extensions))
        print(await socket.recv())
        for message in ("text", os.urandom(500_000)):
            await socket.send(message)
            print(await socket.recv() == message)
        await (await socket.ping())
    print(socket.close_code)


try:
    asyncio.run(talk(sys.argv[1]))
except InvalidStatusCode as refusal:
    print(refusal.status_code, refusal.headers["Sallyport-Reason"])
