"""Uploaded symbols give, on a real server, the names that a local capture has."""

import os

from symbols import FULL_CHAIN, assert_chain, build_named


def test_server_names_frames_from_uploaded_symbols(server, tmp_path):
    program = build_named(tmp_path, f"-Wl,--build-id=0x{os.urandom(20).hex()}")
    assert_chain(server.oldflame.record("--symbolize", "local", "--", program), FULL_CHAIN)
    sent = server.oldflame.record("--symbolize", "remote", "--upload-symbols", "--backend",
                                  server.backend, "--label", f"run={server.run}", "--", program)
    assert sent.where(lambda sample: "spin" in sample.names).count == 0
    program.unlink()

    # Pyroscope names frames only in a query for one service, and reads only symbol tables.
    # Parca lists a location's inlined calls in the opposite order.
    expected = {"Pyroscope": ["spin", "middle", "main"],
                "Parca": ["spin", "count_down", "burn_ms", "middle", "relay", "main"]}
    named = server.query(sent.cpu_seconds, service_name="named")
    chain = expected[type(server).__name__]
    assert named.share(lambda sample: sample.has_chain(*chain)) > 0.8, named.describe()
