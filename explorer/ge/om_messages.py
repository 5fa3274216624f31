"""The few protobuf fields of a ModelDef that matter here. The parser skips all others."""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# message: {field number: (name, type)}, where a type in brackets is repeated. Text is read as
# bytes, because compilers do not promise UTF-8.
_MESSAGES = {
    "ModelDef": {1: ("name", "bytes"), 7: ("graphs", "[GraphDef]"), 11: ("attributes", "[Entry]")},
    "GraphDef": {6: ("operators", "[OpDef]")},
    "OpDef": {2: ("type", "bytes"), 10: ("attributes", "[Entry]"), 22: ("stream", "int64")},
    "Entry": {1: ("key", "bytes"), 2: ("value", "AttrDef")},
    "AttrDef": {
        1: ("list", "List"),
        2: ("text", "bytes"),
        3: ("number", "int64"),
        5: ("flag", "bool"),
        14: ("table", "Table"),
    },
    "List": {2: ("texts", "[bytes]")},
    "Table": {1: ("rows", "[Row]")},
    "Row": {1: ("cells", "[int64]")},
}


@cache
def model_def_class() -> Any:
    field = descriptor_pb2.FieldDescriptorProto
    scalars = {"bytes": field.TYPE_BYTES, "int64": field.TYPE_INT64, "bool": field.TYPE_BOOL}
    file = descriptor_pb2.FileDescriptorProto(name="om.proto", package="om", syntax="proto3")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (name, declared) in fields.items():
            kind = declared.strip("[]")
            message.field.add(
                name=name,
                number=number,
                label=field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED,
                type=scalars.get(kind, field.TYPE_MESSAGE),
                type_name=None if kind in scalars else f".om.{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("om.ModelDef"))
