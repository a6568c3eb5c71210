"""Real gRPC and WebSocket servers that echo, and record in `seen` each call's path and Authorization."""
import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from websockets.legacy.server import serve

from . import PATIENCE


class GrpcServer(grpc.GenericRpcHandler):
    """Answers each message in capitals. `FailAtOnce` fails before any, and `FailLater` after the first."""

    def __init__(self, address, certificate, key):
        self.seen = []
        self.server = grpc.server(ThreadPoolExecutor(2), [self])
        credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
        self.server.add_secure_port(f"{address}:443", credentials)
        self.server.start()

    def service(self, call):
        self.seen.append((call.method, dict(call.invocation_metadata).get("authorization")))

        def converse(messages, context):
            context.set_trailing_metadata([("note", "the end"), ("note-bin", b"\x00\xff")])
            if call.method.endswith("/FailAtOnce"):
                context.abort(grpc.StatusCode.NOT_FOUND, "nothing à voir")
            for message in messages:
                yield message.upper()
                if call.method.endswith("/FailLater"):
                    context.abort(grpc.StatusCode.DATA_LOSS, "100% lost")
        return grpc.stream_stream_rpc_method_handler(converse)

    def stop(self):
        self.server.stop(None).wait(PATIENCE)


class WebSocketServer:
    """Speaks first, and then echoes."""

    def __init__(self, address, context):
        self.seen, self.loop = [], asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.thread.start()

        async def start():
            return await serve(self.talk, address, 443, ssl=context, subprotocols=["chat"], process_request=self.record)
        self.server = self.finish(start())

    def finish(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE)

    async def record(self, path, headers):
        self.seen.append((path, headers.get("Authorization")))

    async def talk(self, socket):
        await socket.send("welcome")
        async for message in socket:
            await socket.send(message)

    def stop(self):
        self.loop.call_soon_threadsafe(self.server.close)
        self.finish(self.server.wait_closed())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join(PATIENCE)
        self.loop.close()
