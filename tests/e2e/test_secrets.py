"""What lies on a profiled stack goes nowhere."""

import contextlib
import re
import struct
import zlib

from harness import needs_root
from shipping import Server

MARKER = b"s3cr3t-0n-5tack!"


def forms():
    """Any word of it: as it is, as the number of a return address, and as text of that number."""
    for shift in range(len(MARKER)):
        word = (MARKER * 2)[shift:shift + 8]
        [number] = struct.unpack("<Q", word)
        yield from (word, f"{number:x}"[:12].encode(), str(number)[:14].encode())
        yield bytes(number >> 7 * position & 0x7f | 0x80 for position in range(2, 8))


def unpacked(content):
    """With the gzip streams in it, wherever they start. Any large file has the magic by chance."""
    yield content
    for magic in re.finditer(b"\x1f\x8b\x08", content):
        with contextlib.suppress(zlib.error):
            yield zlib.decompressobj(wbits=31).decompress(content[magic.start():])


@needs_root
def test_a_marker_on_the_stack_is_in_nothing_that_is_written_or_sent(oldflame, program, tmp_path):
    with Server() as server:
        done = oldflame(
            "record", "-v", "-F", 999, "-o", "out.pb.gz", "--metrics-file=metrics.prom",
            "--upload-symbols", "--symbolize=remote",
            *(f"--backend={kind}={server.url}" for kind in ("http", "pyroscope", "otlp")),
            "--", program("secretive"), MARKER[::-1].decode(), 150, text=False)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    sent = [request.body + str(request.headers).encode() for request in server.requests]
    contents = [part for content in [done.stderr, *written, *sent] for part in unpacked(content)]
    assert sum(b"secretive" in content for content in contents) >= 5, done.stderr
    assert not [form for form in forms() for content in contents if form in content]
