"""Building programs with liboldflame-span, and judging the ids that their samples got."""

from harness import OLDFLAME, ROOT, build
from shipping import message

LIBRARY = OLDFLAME.parent / "liboldflame-span.so.1"
LINKED = [f"-I{ROOT}", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"]
KINDS = {"in_a": "0a", "in_b": "0b", "in_none": None}


def build_spans(folder):
    return build(folder / "spans", "spans.c", "-D_GNU_SOURCE", "-pthread", *LINKED)


def judge(profile):
    """Of the samples in programs/spans.c's work: how many, and the shares with right and wrong ids.

    The rest have none."""
    def ids(sample):
        return sample.labels.get("trace_id"), sample.labels.get("span_id")

    def due(sample):
        kind = next(KINDS[name] for name in sample.names if name in KINDS)
        thread = sample.labels["thread_name"]
        worker = int(thread[-1]) if thread.startswith("worker") else 0
        return (f"{worker:02x}{kind:0>30}", f"{kind:0>16}") if kind else (None, None)

    working = profile.where(lambda sample: KINDS.keys() & sample.names)
    return (working.count, working.share(lambda sample: ids(sample) == due(sample)),
            working.share(lambda sample: ids(sample) not in [due(sample), (None, None)]))


def assert_joined(profile, least_right=0.99, least_samples=100, most_wrong=0.001):
    count, right, wrong = judge(profile)
    print(f"{count} samples: {right:.2%} right, {wrong:.2%} wrong")
    assert count >= least_samples and right >= least_right and wrong <= most_wrong


def publish(path, **attributes):
    """Writes a ProcessContext for programs/publisher.c. In keys, _ stands for a dot."""
    pairs = [message((1, key.replace("_", ".")),
                     (2, message((1 if isinstance(value, str) else 3, value))))
             for key, value in attributes.items()]
    path.write_bytes(message((1, message(*[(1, pair) for pair in pairs]))))
    return path
