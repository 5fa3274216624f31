"""Replays the stream_resource vectors through StreamResource on a flat device."""

import explorer as ex
from explorer.acl import Stream
from explorer.ge import GeStatus, Operator
from explorer.ge.process import Process
from explorer.ge.single_op.stream_resource import BuiltOperator, StreamResource
from tests.conformance.cases import each_case

FLAT = {"malloc_padding": 0, "alignment": 1, "page_size": 1, "huge_page_size": 1}
FAULTS = {"sync": "synchronize", "memset": "memset"}


class Replay:
    def __init__(self, setup, monkeypatch):
        self.sim = ex.Simulation({**FLAT, "memory": setup["device_bytes"], "overflow_buffer": 0})
        self.acl = self.sim.acl
        self.process = Process(self.acl)
        self.resource = StreamResource(self.process, self.acl.create_stream())
        self.serials = {}
        self.calls = []
        self.spy(monkeypatch)

    def spy(self, monkeypatch):
        def note(owner, name, entry, failed_entry=None):
            real = getattr(owner, name)

            def call(subject, *args, **kwargs):
                self.calls.append(entry(subject))
                try:
                    return real(subject, *args, **kwargs)
                except ex.AclError:
                    self.calls[-1] = (failed_entry or entry)(subject)
                    raise

            monkeypatch.setattr(owner, name, call)

        note(self.acl, "malloc", lambda size: ["malloc", size], lambda x: ["malloc_failed", x])
        note(self.acl, "memset", lambda block: ["memset", block.requested])
        note(self.acl, "free", lambda block: ["free", block.requested])
        note(Stream, "synchronize", lambda _: ["sync"])

    def apply(self, step):
        self.calls.clear()
        fault = FAULTS.get(step.get("fault"))
        if fault:
            self.acl.inject(fault)
        seen = {"status": "ok", "block_size": None, "op_serial": None}
        try:
            seen |= getattr(self, step["op"])(step) or {}
        except (ex.AclError, ex.GeError) as error:
            seen["status"] = "out_of_memory" if error.reason == "memory" else "failed"
        self.acl.devices[0].faults.clear()
        return seen | {"calls": self.calls, "free_bytes": self.acl.devices[0].free_bytes}

    def init(self, _):
        self.resource.init()

    def destroy(self, _):
        self.resource.destroy()

    def malloc_memory(self, step):
        workspace = self.resource.malloc_memory(step.get("size", 0))
        return {"block_size": workspace and workspace.size}

    def malloc_weight(self, step):
        self.resource.malloc_weight(step.get("size", 0))

    def build_op(self, step):
        def build(resource):
            """The builder double: it parses nothing, and only takes the weights."""
            if step.get("fault") == "parse":
                raise self.process.fail(GeStatus.PARAM_INVALID, "build", "operator", "fault")
            size = step.get("weight_size", 0)
            built = BuiltOperator(Operator("op"), (resource.malloc_weight(size),) if size else ())
            self.serials[built] = len(self.serials) + 1
            return built

        built = self.resource.build_operator(step.get("key", 0), build, dynamic=is_dynamic(step))
        return {"op_serial": self.serials[built]}

    def get_op(self, step):
        built = self.resource.get_operator(step.get("key", 0), dynamic=is_dynamic(step))
        return {"op_serial": self.serials.get(built)}

    def delete_op(self, step):
        self.resource.delete_operator(step.get("key", 0), dynamic=is_dynamic(step))


def is_dynamic(step):
    return step["kind"] == "dynamic"


@each_case("stream_resource")
def test_stream_resource(case, monkeypatch):
    replay = Replay(case["setup"], monkeypatch)
    with replay.sim:
        for index, step in enumerate(case["steps"]):
            seen = replay.apply(step)
            assert {key: seen[key] for key in step["expect"]} == step["expect"], (index, step)
