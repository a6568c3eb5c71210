"""grpc_calls.py TARGET METHOD...: streams three messages to each method, and prints what came back as a JSON line."""
import json
import os
import queue
import sys

import grpc


def converse(channel, method):
    # Each message waits for the answer to the one before, so a gateway that holds either way back never finishes.
    outbox, answers = queue.Queue(), []
    call = channel.stream_stream(method)(
        iter(outbox.get, None), metadata=[("authorization", "Bearer " + os.environ["API_KEY"])], timeout=40)
    try:
        for message in (b"one", b"two" * 100_000, b"three"):
            outbox.put(message)
            answers.append(next(call) == message.upper())
        outbox.put(None)
        answers.extend(False for _ in call)
    except grpc.RpcError:
        outbox.put(None)
    trailers = {name: repr(value) for name, value in call.trailing_metadata()}
    return {"answers": answers, "code": call.code().name, "details": call.details(), "trailers": trailers}


with grpc.secure_channel(sys.argv[1], grpc.ssl_channel_credentials()) as channel:
    for method in sys.argv[2:]:
        print(json.dumps(converse(channel, method)))
