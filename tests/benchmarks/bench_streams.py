"""40,000 launches from four threads on eight streams, fully recorded, against SimPy.

Each thread alternates between two streams. After every fourth launch the other stream waits for
an event recorded on this one, and after every sixteenth the thread synchronises. The SimPy model
pays the same host costs and keeps a tuple for each submission, start, end and synchronisation. It
checks nothing, and records no causes, waits, event ids or source lines.
"""

import pandas as pd
import simpy

import explorer as ex
from explorer.acl import Costs
from tests.benchmarks.measuring import Figure, cpu_seconds

HOSTS = 4
LAUNCHES = 10_000  # per host
COSTS = Costs()


def kernel_ns(host, index):
    return 5_000 + (index * 7 + host * 3) % 11 * 4_000


def with_explorer(frames=False):
    """Returns the simulated time from the first launch to the end."""
    with ex.Simulation() as sim:

        def host(number, streams, event):
            for index in range(1, LAUNCHES + 1):
                stream = streams[index % 2]
                stream.launch("kernel", kernel_ns(number, index))
                if index % 4 == 0:
                    stream.record(event)
                    streams[1].wait(event)
                if index % 16 == 0:
                    stream.synchronize()

        acl = sim.acl
        owned = [
            ([acl.create_stream(), acl.create_stream()], acl.create_event()) for _ in range(HOSTS)
        ]
        start = sim.now
        for number, (streams, event) in enumerate(owned):
            sim.spawn(host, number, streams, event)
        sim.wait()
        if frames:
            acl.engine.recorder.snapshot(source="simulation")
        return sim.now - start


def with_simpy(frames=False):
    env, log = simpy.Environment(), []

    def run_stream(name, queue):
        while True:
            kind, argument = yield queue.get()
            if kind == "synchronize":
                argument.succeed()
                continue
            log.append((env.now, name, "start", kind))
            if kind == "kernel":
                yield env.timeout(argument)
            elif kind == "record":
                argument.succeed()
            else:
                yield argument
            log.append((env.now, name, "end", kind))

    def host(number):
        queues = [simpy.Store(env), simpy.Store(env)]
        for side, queue in enumerate(queues):
            env.process(run_stream(2 * number + side, queue))

        def submit(queue, kind, argument):
            log.append((env.now, number, "submit", kind))
            queue.put((kind, argument))

        for index in range(1, LAUNCHES + 1):
            queue = queues[index % 2]
            yield env.timeout(COSTS.launch)
            submit(queue, "kernel", kernel_ns(number, index))
            if index % 4 == 0:
                event = env.event()
                yield env.timeout(COSTS.record_event)
                submit(queue, "record", event)
                yield env.timeout(COSTS.wait_event)
                submit(queues[1], "wait", event)
            if index % 16 == 0:
                drained = env.event()
                yield env.timeout(COSTS.synchronize)
                queue.put(("synchronize", drained))
                yield drained
                log.append((env.now, number, "synchronize", ""))

    for number in range(HOSTS):
        env.process(host(number))
    env.run()
    if frames:
        pd.DataFrame(log)
    return env.now


def measure():
    assert with_explorer() == with_simpy(), "the two models must end at the same simulated time"
    ours, theirs = cpu_seconds(with_explorer, with_simpy)
    yield Figure("NPU Explorer", HOSTS * LAUNCHES / ours, "launches/s")
    yield Figure("SimPy", HOSTS * LAUNCHES / theirs, "launches/s")
    yield Figure("ratio", theirs / ours, at_least=1)
    # Tasks are recorded in a short form, so unfolding it must not lose what that gains.
    ours, theirs = cpu_seconds(lambda: with_explorer(True), lambda: with_simpy(True))
    yield Figure("ratio, with both logs made into frames", theirs / ours, at_least=1)
