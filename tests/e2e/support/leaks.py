"""The check that ends every test: no secret is in the clear in a log, an event, a metric or the state folder."""
import base64
import contextlib
import urllib.request

from . import PATIENCE

# A shorter value turns up in other text by chance.
SHORTEST_SOUGHT = 12


def records(sallyport):
    """Pairs of a place and its bytes. Files that the test itself wrote are left out."""
    for gateway in sallyport.gateways:
        if gateway.ready.get("metrics") and gateway.process.poll() is None:
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with contextlib.suppress(OSError):
                with opener.open(f"http://{gateway.ready['metrics']}/metrics", timeout=PATIENCE / 12) as reply:
                    yield "the metrics", reply.read()
    if (sallyport.state / "audit").is_dir():
        query = [sallyport.program, "audit", "query", "--json", "--state-dir", sallyport.state]
        yield "the events", sallyport.execute(query, env=sallyport.base_env, status=None, text=False, cwd="/").stdout
    yield "the messages", "\n".join(sallyport.messages).encode()
    for path in [*sallyport.folder.glob("serve-*.log"), *sallyport.state.rglob("*")]:
        if path.is_file() and path not in sallyport.written:
            with contextlib.suppress(FileNotFoundError):
                yield str(path), path.read_bytes()


def find_leaks(sallyport, secrets):
    """The places that hold one of the secrets, as it is or in base64."""
    sought = [secret.encode() for secret in secrets if len(secret) >= SHORTEST_SOUGHT]
    sought += [base64.b64encode(secret[:len(secret) // 3 * 3]) for secret in sought]
    return [place for place, content in records(sallyport) if any(secret in content for secret in sought)]
