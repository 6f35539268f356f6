"""Querying a real Pyroscope or Parca."""

import base64
import json
import time
import urllib.parse
import urllib.request
import uuid

import pprof
from harness import wait_until
from shipping import message, recipe, stored

HOURS = 3600


class RealServer:
    """`backend` is the manual's setting for it. Give profiles the label run=`run`."""

    profile_type = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"

    def __init__(self, url, oldflame):
        self.url, self.oldflame, self.run = url, oldflame, uuid.uuid4().hex
        config = recipe(type(self).__name__, **{self.example_url: url})[0]
        self.backend = config.split(" = ")[1].strip()

    def deliver(self, backend):
        """However often the server's rate limit interrupts it."""
        wait_until(lambda: self.oldflame("flush", "--backend",
                                         f"{backend} name=b").returncode != 75, "the delivery")
        assert not stored(self.oldflame, "refused")

    def query(self, cpu_seconds, **labels):
        """This run's merged CPU profile, once it has reached that much CPU time."""
        selector = ",".join(f'{key}="{text}"' for key, text in {"run": self.run, **labels}.items())
        path = self.oldflame.folder / "queried.pb"

        def answer():
            time.sleep(0.3)
            content = self.fetch(f"{{{selector}}}", time.time())
            path.write_bytes(content)
            profile = content and pprof.read(path)
            total = sum(sample.values[0] for sample in profile.samples) if profile else 0
            return total >= cpu_seconds * 1e9 * 0.9999 and profile
        return wait_until(answer, "the server to show the profiles")


class Pyroscope(RealServer):
    example_url = "http://pyroscope.example.com:4040"

    def fetch(self, selector, now):
        return urllib.request.urlopen(urllib.request.Request(
            f"{self.url}/querier.v1.QuerierService/SelectMergeProfile",
            message((1, self.profile_type), (2, selector),
                    (3, int(now - 3 * HOURS) * 1000), (4, int(now + 60) * 1000)),
            {"Content-Type": "application/proto", "X-Scope-OrgID": "ops"})).read()


class Parca(RealServer):
    example_url = "http://parca.example.com:7070"

    def fetch(self, selector, now):
        def when(seconds):
            return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))
        query = urllib.parse.urlencode({
            "mode": "MODE_MERGE", "report_type": "REPORT_TYPE_PPROF",
            "merge.query": f"{self.profile_type}:delta{selector}",
            "merge.start": when(now - 3 * HOURS), "merge.end": when(now + 60)})
        reply = json.load(urllib.request.urlopen(f"{self.url}/api/profiles/query?{query}"))
        return base64.b64decode(reply["pprof"])
