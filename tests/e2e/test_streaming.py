"""Bodies of any size pass unchanged, as they come, and are not gathered in memory."""
import re
import subprocess
import threading
from pathlib import Path

import pytest

from support import PATIENCE
from support.origin import BLOCK, pattern, sha256_of
from support.program import read_line
from support.sanitizers import is_sanitized
from support.scenario import API, CURL_BEARER

pytestmark = pytest.mark.usefixtures("standard")

GIB = 1 << 30
MEMORY_BOUND = 128 << 20


@pytest.fixture(scope="module")
def gib_hash():
    return sha256_of(pattern(GIB))


def peak_memory(pid):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_a_gibibyte_passes_each_way_in_flat_memory(client, sallyport, origin, gib_hash):
    sallyport.write("block", BLOCK)
    # The reader starts late, so a gateway that reads ahead of it fills up. The last line waits for the measurement.
    process = client.spawn(["sh", "-c", f"""
        while cat block; do :; done | head -c {GIB} | curl -fsS {CURL_BEARER} -T - -o /dev/null {API}/orgs/acme/up
        curl -fsS {CURL_BEARER} "{API}/orgs/acme/bytes?size={GIB}" | (sleep 2; openssl dgst -sha256 -r)
        read -r _"""], stdin=subprocess.PIPE)
    assert read_line(process.stdout, 10 * PATIENCE).split()[0] == gib_hash
    assert (origin.requests[0].size, origin.requests[0].sha256) == (GIB, gib_hash)
    peak = peak_memory((client.gateway.process if client.gateway else process).pid)
    assert peak < MEMORY_BOUND or is_sanitized(client.sallyport.program)


@pytest.mark.parametrize("chunked", [False, True], ids=["length", "chunked"])
def test_sizes_around_the_buffers_pass_unchanged(client, sallyport, origin, chunked):
    sizes = [0, 1, 16383, 16384, 16385, 65535, 65536, 65537, 3_000_000]
    for size in sizes:
        sallyport.write(str(size), b"".join(pattern(size)))
    framing, query = ("-H Transfer-Encoding:chunked", "&chunked=1") if chunked else ("", "")
    done = client.sh(f"""for size in {" ".join(map(str, sizes))}; do
        curl -fsS {CURL_BEARER} {framing} -T $size "{API}/orgs/acme/bytes?size=$size{query}" | sha256sum; done""")
    hashes = [sha256_of(pattern(size)) for size in sizes]
    assert done.stdout.split()[::2] == hashes
    assert [seen.sha256 for seen in origin.requests] == hashes


def test_each_piece_of_a_response_arrives_before_the_next_is_sent(client, origin):
    received = threading.Semaphore(0)

    def pieces():
        for number in range(3):
            yield b"piece %d\n" % number
            received.acquire(timeout=2 * PATIENCE)
    origin.route("/orgs/acme/feed", lambda exchange: exchange.stream(pieces()))
    process = client.spawn(["sh", "-c", f"curl -fsSN {CURL_BEARER} {API}/orgs/acme/feed"])
    for number in range(3):
        assert read_line(process.stdout) == f"piece {number}\n"
        received.release()
    assert process.wait(PATIENCE) == 0
