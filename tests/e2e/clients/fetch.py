"""fetch.py requests|httpx URL...: posts to each URL with the token, and prints a line for each reply."""
import importlib
import os
import sys

library = importlib.import_module(sys.argv[1])
for url in sys.argv[2:]:
    try:
        reply = library.post(url, json="hello", headers={"Authorization": "Bearer " + os.environ["API_KEY"]})
        print(reply.status_code, reply.headers.get("Sallyport-Reason", reply.text))
    except Exception as error:
        print("failed", repr(error))
