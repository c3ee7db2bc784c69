"""A Schema Registry on loopback, and records as confluent-kafka's serializers write them."""

import base64
import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

import confluent_kafka.schema_registry.protobuf as confluent_protobuf
import grpc_tools
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, message_factory
from grpc_tools import protoc


class MockRegistry(ThreadingHTTPServer):
    """While `status` is set, every look-up gets it. Serializers can always register."""

    def __init__(self, login=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        self.login, self.status, self.schemas, self.asked = login, None, [], []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, body):
        own = [each for each in self.schemas if each["subject"] == subject]
        if known := [each for each in own if each["schema"] == body["schema"]]:
            return known[0]
        number = len(self.schemas) + 1
        place = {"subject": subject, "version": len(own) + 1}
        self.schemas.append(body | place | {"id": number, "guid": str(uuid.UUID(int=number))})
        return self.schemas[-1]

    def find(self, path):
        match path:
            case ["schemas", "ids" | "guids" as by, value]:
                wanted = {by[:-1]: value}
            case ["subjects", subject, "versions", version]:
                wanted = {"subject": subject, "version": version}
            case _:
                return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}
        for each in self.schemas:
            if all(str(each[name]) == value for name, value in wanted.items()):
                return 200, each
        return 404, {"error_code": 40403, "message": "Schema not found"}

    def avro(self, schema, references=(), **conf):
        schema = Schema(json.dumps(schema), "AVRO", list(references))
        return _writer(AvroSerializer(self._client(), schema, conf=conf))

    def json(self, schema):
        return _writer(JSONSerializer(json.dumps(schema), self._client()))

    def protobuf(self, message, **conf):
        write = _writer(confluent_protobuf.ProtobufSerializer(message, self._client(), conf))
        return lambda event, **where: write(message(**event), **where)

    def _client(self):
        return SchemaRegistryClient({"url": self.url})


def _writer(serializer):
    def write(event, field=MessageField.VALUE, headers=None):
        return serializer(event, SerializationContext("topic", field, headers))

    return write


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, given = self.server, self.headers.get("Authorization")
        registry.asked.append(self.path)
        if registry.login and given != f"Basic {base64.b64encode(registry.login).decode()}":
            return self._answer(401, {"error_code": 401, "message": f"{given} is wrong"})
        if registry.status and self._path[0] != "associations":
            return self._answer(registry.status, {"error_code": registry.status, "message": ""})
        status, body = registry.find(self._path)
        compiled = parse_qs(urlsplit(self.path).query).get("format") == ["serialized"]
        if body.get("schemaType") == "PROTOBUF" and not compiled:
            body = body | {"schema": 'syntax = "proto3";'}
        return self._answer(status, body)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(200, self.server.register(self._path[1], body))

    @property
    def _path(self):
        return [unquote(part) for part in urlsplit(self.path).path.split("/")[1:]]

    def _answer(self, status, body):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def compile_protos(folder, **files):
    """The message classes of these .proto texts, by their full names."""
    for name, text in files.items():
        (folder / f"{name}.proto").write_text(f'syntax = "proto3"; {text}')
    known, out = Path(grpc_tools.__file__).parent / "_proto", folder / "compiled"
    options = [f"-I{folder}", f"-I{known}", "--include_imports", f"--descriptor_set_out={out}"]
    assert protoc.main(["protoc", *options, *(f"{name}.proto" for name in files)]) == 0
    compiled = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes())
    return message_factory.GetMessages(compiled.file)


def record_of(name, **fields):
    """An Avro schema."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}
