"""Generates requests that are mostly in order, each with a part or two that parsers are known to read differently."""
import itertools
import random
from dataclasses import dataclass

METHODS = ["GET", "GET", "POST", "POST", "PUT", "DELETE", "HEAD", "OPTIONS"]
ODD_METHODS = ["get", "Post", "PATCH", "TRACE", "CONNECT", "GET\t", "G\0ET", "GET /shut HTTP/1.1\r\nX:", "PRI", ""]
SEGMENTS = ["a", "b.c", "%41", "a%20b", "a+b", "a;v=1", "", "a%2Fb", "a%5Cb", "a\\b", "...", ".a", "%25", "a%3Fb",
            "a%23b", "@", "a:b", "\xc3\xa9", "%C3%A9", "\xff", "%c0%ae", "~", "*", "shut", "{a}", '"']
ODD_SEGMENTS = ["..", ".", "%2e%2e", ".%2E", "..;", "..%2f..", "..\\..", "%252e%252e", "%00", "%", "%u002e", "a#b",
                "a b", "a\tb", "a\rb", "%0d%0a", "../shut", "..%2Fshut", ".\t."]
ODD_STARTS = ["/shut", "/open/shut", "/open//shut", "/open/%73hut", "/open/shut;a", "/open%2Fshut", "/open\\shut",
              "//open", "/%6fpen", "/OPEN", "/open;a", "/open/../shut", "/open/./shut", "open",
              "//other.example.com/open", "//a/open/shut", "/\\a/open/shut", "///a/open/shut", "*",
              "/shut?/open", "/shut#/../open"]
QUERIES = ["", "", "", "?", "?a=1&b", "?/../shut", "?a=%zz;b", "?_method=PATCH"]
HOST_SPELLINGS = ["{host}", "{host}", "{HOST}", "{host}.", "{host}:{port}", "{host}:0{port}"]
ODD_HOSTS = ["other.example.com", "{host}:81", "{host}@other.example.com", "other.example.com@{host}", "{host}:", "",
             "{host}, other.example.com", "{host} other.example.com", "{host}/shut", "{host}..", "{host}%2e",
             "{host}\0"]
FIELDS = [("X-Forwarded-Host", "other.example.com"), ("X-Original-URL", "/shut"), ("Connection", "Content-Length"),
          ("Connection", "Host, Transfer-Encoding"), ("Transfer_Encoding", "chunked"), ("Content_Length", "3"),
          ("Expect", "100-continue"), ("Upgrade", "h2c"), ("TE", "trailers"), ("X-Empty", ""), ("X-Tab", "a\tb")]
ODD_FIELDS = [("Host", "other.example.com"), ("Content-Length", "0"), ("Transfer-Encoding", "chunked"),
              ("Transfer-Encoding ", "chunked"), (" Transfer-Encoding", "chunked"), ("X", "a\nContent-Length: 0"),
              ("X", "a\rTransfer-Encoding: chunked"), ("X", "a\r\n\r\nGET /shut HTTP/1.1\r\nHost: a"), ("X", "a\0b"),
              ("", "a"), (":path", "/shut"), ("Content-Length\x0b", "0"), ("X-HTTP-Method-Override", "PATCH")]
ODD_LENGTHS = ["+{n}", "-{n}", "0x{n:x}", "{n}, {n}", "{n}.0", "{n} 0", "", "{more}", "{less}", "0", "{wrapped}"]
ODD_CODINGS = ["identity", "chunked, identity", "gzip, chunked", "chunked, chunked", "xchunked", '"chunked"',
               "\x0bchunked"]
SIZE_LINES = ["{n:x}\r\n", "{n:X}\r\n", "000{n:x}\r\n", '{n:x};a="b;c"\r\n', "{n:x} \t;a\r\n"]
ODD_SIZE_LINES = ["{n:x}\n", "0x{n:x}\r\n", "+{n:x}\r\n", " {n:x}\r\n", "{n:x};a\nb\r\n", "{n:x}\r\r\n", "{more:x}\r\n",
                  "{less:x}\r\n", "{wrapped:x}\r\n", "{n:x}_0\r\n"]
TRAILERS = ["", "", "X-Sum: 1\r\n", "Content-Length: 9\r\n", "Host: other.example.com\r\n"]
ODD_TRAILERS = ["GET /shut HTTP/1.1\r\n", "X: a\n", "X: a\r\n b\r\n"]
ODD_VERSIONS = ["HTTP/1.0", "HTTP/1.0", "HTTP/1.2", "HTTP/2.0", "http/1.1", "HTTP/1.1 ", ""]


def numbers(size):
    return {"n": size, "more": size + 3, "less": max(size - 3, 0), "wrapped": size + 2 ** 64}


@dataclass
class Http2Request:
    fields: list
    pieces: list
    trailers: list


class Generator:
    """Text is Latin-1. `bodies` holds, by path, the body of each request whose framing leaves no doubt."""

    def __init__(self, seed, without_trailers):
        self.random, self.serial, self.bodies = random.Random(seed), itertools.count(), {}
        self.without_trailers, self.oddities = without_trailers, 0

    def pick(self, usual, odd=(), chance=0.04):
        if odd and self.random.random() < chance:
            self.oddities += 1
            return self.random.choice(odd)
        return self.random.choice(usual)

    def target(self):
        segments = [self.pick(SEGMENTS, ODD_SEGMENTS) for _ in range(self.random.randrange(3))]
        segments.insert(self.random.randint(0, len(segments)), f"r{next(self.serial)}")
        return "/".join([self.pick(["/open"], ODD_STARTS, 0.1), *segments]) + self.pick(QUERIES)

    def authority(self, host, port):
        return self.pick(HOST_SPELLINGS, ODD_HOSTS).format(host=host, HOST=host.upper(), port=port)

    def body(self, host):
        """Often a request that the policy would allow, so that only its lack of an event gives it away."""
        inner = f"GET /open/inner{next(self.serial)} HTTP/1.1\r\nHost: {host}\r\n\r\n"
        return self.pick([inner, inner, "0\r\n\r\n" + inner, "x" * self.random.randrange(1, 3000), "\r\n", ""])

    def pieces(self, text):
        cuts = sorted(self.random.sample(range(len(text)), min(len(text), self.random.randrange(4))))
        return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)]) if start < end]

    def chunked(self, host, body):
        chunks = [self.pick(SIZE_LINES, ODD_SIZE_LINES).format(**numbers(len(piece))) + piece
                  + self.pick(["\r\n"], ["\n", "", "xx"], 0.02) for piece in self.pieces(body)]
        trailers = "" if host in self.without_trailers else self.pick(TRAILERS, ODD_TRAILERS)
        return "".join(chunks) + "0\r\n" + trailers + "\r\n"

    def other_fields(self, usual):
        return [self.pick(usual, ODD_FIELDS, 0.08) for _ in range(self.random.randrange(3))]

    def http1(self, scheme, host, port, whole_url):
        target, self.oddities = self.target(), 0
        fields = [("Host", self.authority(host, port)), *self.other_fields(FIELDS)]
        framing = self.pick(["none", "length", "chunked"])
        body = sent = "" if framing == "none" else self.body(host)
        if framing == "length":
            length = self.pick(["{n}", "00{n}", "\t{n} "], ODD_LENGTHS, 0.12).format(**numbers(len(body)))
            fields.append((self.pick(["Content-Length", "content-LENGTH"]), length))
        if framing == "chunked":
            fields.append(("Transfer-Encoding", self.pick(["chunked", "Chunked", "\tchunked "], ODD_CODINGS, 0.1)))
            sent = self.chunked(host, body)
        self.random.shuffle(fields)
        url = f"{scheme}://{self.authority(host, port)}" if whole_url or self.random.random() < 0.15 else ""
        line = self.pick([" "], ["  ", "\t"], 0.01).join(
            [self.pick(METHODS, ODD_METHODS), url + target, self.pick(["HTTP/1.1"], ODD_VERSIONS)])
        head = "".join(each + self.pick(["\r\n"], ["\n", "\r", "\r\n "], 0.005)
                       for each in [line, *(f"{name}: {value}" for name, value in fields), ""])
        if not self.oddities:
            self.bodies[target.partition("?")[0]] = body
        return self.pick(["", "", "", "\r\n"]) + head + sent

    def http2(self, host):
        target, self.oddities = self.target(), 0
        body = self.pick(["", self.body(host)])
        fields = [(":method", self.pick(METHODS, ODD_METHODS)), (":scheme", self.pick(["https"], ["http", "a://b/#"])),
                  (":authority", self.authority(host, 443)), (":path", target)]
        self.random.shuffle(fields)
        usual = [field for field in FIELDS if field[0] not in ("Connection", "Upgrade")] + [("Host", host)]
        fields += [(name.lower(), value) for name, value in self.other_fields(usual)]
        if self.random.random() < 0.5:
            fields.append(("content-length", self.pick(["{n}"], ODD_LENGTHS, 0.15).format(**numbers(len(body)))))
        trailers = self.pick([[], [], [("x-sum", "1")]], [[field] for field in ODD_FIELDS])
        if not self.oddities:
            self.bodies[target.partition("?")[0]] = body
        return Http2Request(fields, self.pieces(body), [] if host in self.without_trailers else trailers)
