"""The least ACLs of each command. Kafka lets Read, Write, Delete and Alter imply Describe."""

from dataclasses import replace

from stream_bandit.pipeline.acl import Acl, on_topics
from stream_bandit.pipeline.topics.layout import Layout


def acls_by_command(layout: Layout) -> dict[str, list[Acl]]:
    """With a shadow's layout, `run` is the shadow, and the readers can follow either learner."""
    topics, inputs = layout.topics, layout.inputs
    learners = [replace(topics, shadow=None), topics]
    followed = [each.snapshots for each in learners] + [topics.control]
    followed += [each.approved for each in learners if layout.gated]
    histories = [each.history for each in learners]

    follow = on_topics(followed, "Read")
    list_versions = follow + on_topics([each.versions for each in learners], "Read")
    fetch_version = list_versions + on_topics(histories, "Read")
    order = [
        *on_topics([topics.control], "Write"),
        Acl("Write", "transactional-id", topics.control),
    ]
    # An input's retention tells which impressions may have lost their rewards.
    read_events = on_topics(inputs, "Read", "DescribeConfigs")
    read_history = read_events + on_topics([topics.catalogue], "Read")
    names = [topic.name for topic in layout.plan()]
    acls = {
        "run": layout.worker_acls(),
        "serve": on_topics(inputs, "Write") + follow,
        **dict.fromkeys(("replay", "fit", "evaluate"), read_history),
        "status": follow,
        "inspect": fetch_version,
        "versions": list_versions + on_topics(histories, "Describe"),
        "compare": fetch_version + read_events,
        **dict.fromkeys(("pin", "rollback", "split"), fetch_version + order),
        **dict.fromkeys(("unpin", "add", "retire", "promote", "demote"), follow + order),
        **dict.fromkeys(("send", "simulate"), on_topics(inputs, "Write", "DescribeConfigs")),
        "send --catalogue": on_topics([topics.catalogue], "Read", "Write", "DescribeConfigs"),
        "dead-letters": on_topics([topics.dead_letters], "Read"),
        "dead-letters --resend": on_topics([*inputs, topics.catalogue], "Write"),
        "topics --create": on_topics(names, "Describe", "Create", "DescribeConfigs"),
    }
    return {command: list(dict.fromkeys(each)) for command, each in acls.items()}
